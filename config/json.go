package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	fastjson "github.com/segmentio/encoding/json"
	"github.com/tidwall/jsonc"
)

func (d *document) decodeJSON(text []byte) error {
	plain := jsonc.ToJSON(text) // keeps every offset
	if len(bytes.TrimSpace(plain)) == 0 {
		return errEmpty
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(plain, new(json.RawMessage))); ok {
		reason, offset := explainJSON(syntax)
		return syntaxErrorAt(text, offset, reason+suspect(text, offset))
	}
	tokens := fastjson.NewTokenizer(plain)
	tokens.Next()
	value, err := d.readValue(tokens, make([]string, 0, maxDepth))
	if err != nil {
		return syntaxErrorAt(text, len(plain)-tokens.Remaining()-1, err.Error())
	}
	root, ok := value.(object)
	if !ok {
		return errors.New(`the top level must be an object, such as {"mcpServers": {}}`)
	}
	d.root = root
	return nil
}

// readValue builds the value that starts at the current token of valid JSON.
// Unmarshal would hide repeated keys.
func (d *document) readValue(t *fastjson.Tokenizer, path []string) (any, error) {
	switch t.Kind().Class() {
	case fastjson.Null:
		return nil, nil
	case fastjson.Bool:
		return t.Bool(), nil
	case fastjson.Num:
		return json.Number(t.Value), nil
	case fastjson.String:
		return string(t.String()), nil
	}
	if len(path) >= maxDepth {
		return nil, errTooDeep
	}
	if t.Delim == '[' {
		return d.readList(t, path)
	}
	members := object{}
	for t.Next() && t.Delim != '}' {
		if t.Delim == ',' {
			continue
		}
		name := string(t.String())
		t.Next() // the colon
		t.Next()
		value, err := d.readValue(t, append(path, name))
		if err != nil {
			return nil, err
		}
		d.setMember(members, append(path, name), value)
	}
	return members, t.Err
}

func (d *document) readList(t *fastjson.Tokenizer, path []string) (any, error) {
	list := []any{}
	for t.Next() && t.Delim != ']' {
		if t.Delim == ',' {
			continue
		}
		value, err := d.readValue(t, append(path, "[]"))
		if err != nil {
			return nil, err
		}
		list = append(list, value)
	}
	return list, t.Err
}

// explainJSON rewords an error of encoding/json, which quotes the text.
func explainJSON(err *json.SyntaxError) (reason string, offset int) {
	if strings.Contains(err.Error(), "end of JSON input") {
		return "the text ends early: a closing bracket or quote is missing", int(err.Offset)
	}
	for _, r := range [][2]string{
		{"exceeded max depth", errTooDeep.Error()},
		{"escape", `a backslash in a string must be doubled, as in "C:\\Users"`},
		{"in string literal", "a string is not closed, or holds a raw line break or tab"},
		{"object key string", "expected a key in straight double quotes"},
		{"after object key:value", "expected a comma or a closing brace"},
		{"after object key", "expected a colon"},
		{"after array element", "expected a comma or a closing bracket"},
		{"after top-level", "text follows the top-level value: are the outer braces missing?"},
	} {
		if strings.Contains(err.Error(), r[0]) {
			return r[1], int(err.Offset) - 1
		}
	}
	return "expected a value; a string needs straight double quotes", int(err.Offset) - 1
}

// decodeValue passes Go values through JSON, which copies them and leaves only
// the types of an object.
func (d *document) decodeValue(root object) error {
	data, err := json.Marshal(root)
	if err != nil {
		return err
	}
	err = d.decodeJSON(data)
	if syntax, ok := errors.AsType[*SyntaxError](err); ok {
		return errors.New(syntax.Reason) // the position is not one in the source
	}
	return err
}
