package config

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// decodeTOML builds the tree from go-toml's parser. Its Unmarshal takes time
// quadratic in the number of tables, and overflows the stack on a long dotted key.
func (d *document) decodeTOML(text []byte) error {
	var p unstable.Parser
	p.Reset(text)
	root := object{}
	table, depth := root, 0
	headers := map[string]bool{}
	for p.NextExpression() {
		node := p.Expression()
		path, offset := tomlKey(node)
		var err error
		switch id := strings.Join(path, "\x00"); {
		case node.Kind == unstable.KeyValue:
			err = tomlAssign(table, path, node.Value(), depth)
		case node.Kind == unstable.ArrayTable:
			table, err = tomlAppend(root, path)
			depth, headers = len(path), map[string]bool{} // the new item has tables of its own
		case headers[id]:
			err = errDefinedTwice
		default:
			table, err = tomlTable(root, path, 0)
			depth, headers[id] = len(path), true
		}
		if err != nil {
			return syntaxErrorAt(text, offset, err.Error())
		}
	}
	if failed, ok := errors.AsType[*unstable.ParserError](p.Error()); ok {
		offset := cap(text) - cap(failed.Highlight)
		return syntaxErrorAt(text, offset, explainTOML(failed.Message)+suspect(text, offset))
	}
	if len(root) == 0 {
		return errEmpty
	}
	d.root = root
	return p.Error()
}

var errDefinedTwice = errors.New("this key or table is already defined")

// explainTOML cuts from a message the character of the text that it may quote.
func explainTOML(message string) string {
	switch {
	case strings.Contains(message, "nested"):
		return errTooDeep.Error()
	case strings.Contains(message, "escape"):
		return `a backslash in a string must be doubled, or the string written as 'C:\Users'`
	case strings.Contains(message, "keyword"), strings.Contains(message, "start of value"):
		return "expected a value; a string needs straight quotes"
	}
	message, _, _ = strings.Cut(message, " U+")
	return strings.TrimSuffix(strings.TrimSuffix(message, " but got"), ":")
}

func tomlKey(node *unstable.Node) (path []string, offset int) {
	for parts := node.Key(); parts.Next() && len(path) <= maxDepth; {
		if path = append(path, string(parts.Node().Data)); len(path) == 1 {
			offset = int(parts.Node().Raw.Offset)
		}
	}
	return path, offset
}

// tomlTable returns the table at path, making those that are missing. A path
// through a list of tables leads into its last one.
func tomlTable(table object, path []string, depth int) (object, error) {
	if depth+len(path) >= maxDepth {
		return nil, errTooDeep
	}
	for _, name := range path {
		if table[name] == nil {
			table[name] = object{}
		}
		next := table[name]
		if list, _ := next.([]any); len(list) > 0 {
			next = list[len(list)-1]
		}
		var ok bool
		if table, ok = next.(object); !ok {
			return nil, errDefinedTwice
		}
	}
	return table, nil
}

func tomlAppend(root object, path []string) (object, error) {
	name, item := path[len(path)-1], object{}
	parent, err := tomlTable(root, path[:len(path)-1], 1)
	if err != nil {
		return nil, err
	}
	list, isList := parent[name].([]any)
	if !isList && parent[name] != nil {
		return nil, errDefinedTwice
	}
	parent[name] = append(list, item)
	return item, nil
}

func tomlAssign(table object, path []string, value *unstable.Node, depth int) error {
	name := path[len(path)-1]
	table, err := tomlTable(table, path[:len(path)-1], depth)
	if err != nil {
		return err
	}
	if table[name] != nil {
		return errDefinedTwice
	}
	table[name], err = tomlValue(value, depth+len(path))
	return err
}

func tomlValue(node *unstable.Node, depth int) (any, error) {
	switch node.Kind {
	case unstable.Bool:
		return string(node.Data) == "true", nil
	case unstable.Integer:
		n, err := strconv.ParseInt(string(node.Data), 0, 64)
		if err != nil {
			return nil, errors.New("the number does not fit in 64 bits")
		}
		return json.Number(strconv.FormatInt(n, 10)), nil
	case unstable.Float:
		if digits := strings.TrimPrefix(strings.ReplaceAll(string(node.Data), "_", ""), "+"); json.Valid([]byte(digits)) {
			return json.Number(digits), nil
		}
	case unstable.Array:
		if depth >= maxDepth {
			return nil, errTooDeep
		}
		list := []any{}
		for items := node.Children(); items.Next(); {
			item, err := tomlValue(items.Node(), depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case unstable.InlineTable:
		table := object{}
		for members := node.Children(); members.Next(); {
			path, _ := tomlKey(members.Node())
			if err := tomlAssign(table, path, members.Node().Value(), depth); err != nil {
				return nil, err
			}
		}
		return table, nil
	}
	return string(node.Data), nil // also dates, inf and nan
}
