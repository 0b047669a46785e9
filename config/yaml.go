package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// A few aliases can stand for billions of values, so what they add is bounded.
// Each value counts as its text and yamlValueBytes more.
const (
	maxAliasBytes  = maxFileBytes
	yamlValueBytes = 16
)

// yamlPaste matches a no-break space that indents a line, or follows its dash or key.
var yamlPaste = lazy.Regexp(`(?m)^[ -]*(?:[\w.-]+:)?\x{a0}`)

// yamlFlags are the booleans of YAML 1.1, which many people still write.
var yamlFlags = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// asFlag returns the boolean that value spells in a YAML file, or else value. It
// is for places where a boolean belongs, since elsewhere "no" is a word.
func (d *document) asFlag(value any) any {
	word, _ := value.(string)
	if on, ok := yamlFlags[strings.ToLower(word)]; ok && d.format == formatYAML {
		return on
	}
	return value
}

// decodeYAML builds the tree from nodes, which keep a value as it was written:
// the version 1.10 and the PIN 0123 must reach a server unchanged.
func (d *document) decodeYAML(text []byte) error {
	top, err := onlyYAMLDocument(text)
	if err != nil {
		return err
	}
	d.anchored = map[string]bool{}
	tree := yamlTree{doc: d}
	value, err := tree.value(top, make([]string, 0, maxDepth))
	if err != nil {
		return err
	}
	root, ok := value.(object)
	if !ok {
		return errors.New(`the top level must be keys and values, such as "mcpServers:"`)
	}
	d.root = root
	return nil
}

// onlyYAMLDocument returns the top node of the one document that is not empty.
func onlyYAMLDocument(text []byte) (*yaml.Node, error) {
	var top *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			return nil, errEmpty
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return nil, explainYAML(text, err)
		case len(next.Content) == 0 || next.Content[0].ShortTag() == "!!null":
		case top != nil:
			return nil, yamlErrorAt(&next, "a second document starts here: give each a file of its own")
		default:
			top = next.Content[0]
		}
	}
}

// explainYAML rewords the errors that quote the text, or that hide their usual cause.
func explainYAML(text []byte, err error) error {
	failed, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errors.New("it is not valid YAML")
	}
	// YAML takes a pasted no-break space for text, and fails only on a later line.
	if at := yamlPaste().FindIndex(text); at != nil {
		pasted := syntaxErrorAt(text, at[1]-len("\u00a0"), "a plain space belongs here, not a no-break space")
		if pasted.Line <= failed.Mark.Line {
			return pasted
		}
	}
	reason := failed.Message
	switch {
	case bytes.HasPrefix(text, []byte("```")):
		reason = "expected a key" + suspect(text, 0)
	case strings.Contains(reason, "depth"):
		reason = errTooDeep.Error()
	case strings.Contains(reason, "anchor"), strings.Contains(reason, "alias"):
		reason = "an alias names no anchor: a string that starts with * needs quotes"
	case strings.Contains(reason, "tag"), failed.Stage == yaml.ResolverStage:
		reason = badTag
	case strings.Contains(reason, "escape"), strings.Contains(reason, "hexadecimal"):
		reason = `a backslash in double quotes must be doubled, or the string written as 'C:\Users'`
	case strings.Contains(reason, "cannot start any token"):
		reason = "indent with spaces, not tabs, and put quotes around a string that starts with @, % or `"
	}
	if failed.Mark.Line == 0 {
		return syntaxErrorAt(text, failed.Mark.Index, reason)
	}
	return &SyntaxError{Line: failed.Mark.Line, Column: failed.Mark.Column, Reason: reason}
}

const badTag = "this tag cannot be read: a string that starts with ! needs quotes"

func yamlErrorAt(node *yaml.Node, reason string) error {
	return &SyntaxError{Line: node.Line, Column: node.Column, Reason: reason}
}

// A yamlTree turns nodes into the values of an object.
type yamlTree struct {
	doc        *document
	aliasDepth int // how many aliases lead to the current node
	aliasBytes int
}

func (t *yamlTree) value(node *yaml.Node, path []string) (any, error) {
	if t.aliasDepth > 0 {
		t.aliasBytes += yamlValueBytes + len(node.Value)
	}
	switch {
	case t.aliasBytes > maxAliasBytes:
		return nil, yamlErrorAt(node, "aliases make the file larger than the limit of 16 MiB")
	case len(path) > maxDepth:
		return nil, yamlErrorAt(node, errTooDeep.Error())
	case node.Kind == yaml.AliasNode:
		t.aliasDepth++
		defer func() { t.aliasDepth-- }()
		return t.value(node.Alias, path)
	case !strings.HasPrefix(node.ShortTag(), "!!"):
		return nil, yamlErrorAt(node, badTag)
	case node.Kind == yaml.MappingNode:
		return t.mapping(node, path)
	case node.Kind == yaml.SequenceNode:
		return t.sequence(node, path)
	case node.ShortTag() == "!!bool" && node.Value != strings.ToLower(node.Value) && reachesServerAsText(path):
		return node.Value, nil // a server may tell True from true
	}
	return yamlScalar(node), nil
}

// reachesServerAsText reports whether path leads to an argument, a variable or a header.
func reachesServerAsText(path []string) bool {
	if len(path) < 2 {
		return false
	}
	parent := keysByName[fold(path[len(path)-2])]
	return parent != nil && (parent.named || parent.sets("args") || parent.sets("command"))
}

func (t *yamlTree) sequence(node *yaml.Node, path []string) (any, error) {
	list := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if list[i], err = t.value(item, append(path, "[]")); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (t *yamlTree) mapping(node *yaml.Node, path []string) (any, error) {
	members := object{}
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		written, err := t.value(key, append(path, ""))
		if err != nil {
			return nil, err
		}
		name, ok := scalar(written)
		if !ok {
			return nil, yamlErrorAt(key, "a key must be a string: a value that starts with { needs quotes")
		}
		value, err := t.value(node.Content[i+1], append(path, name))
		if err != nil {
			return nil, err
		}
		if key.ShortTag() == "!!merge" {
			merged = append(merged, asList(value)...)
			continue
		}
		if len(path) == 0 && node.Content[i+1].Anchor != "" {
			t.doc.anchored[name] = true
		}
		t.doc.setMember(members, append(path, name), value)
	}
	// A mapping's own keys win over merged ones, and an earlier merge over a later one.
	for _, source := range merged {
		defaults, ok := source.(object)
		if !ok {
			return nil, yamlErrorAt(node, "<< must name a mapping, or a list of them")
		}
		for name, value := range defaults {
			if _, set := members[name]; !set {
				members[name] = value
			}
		}
	}
	return members, nil
}

func yamlScalar(node *yaml.Node) any {
	switch node.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return strings.EqualFold(node.Value, "true")
	case "!!int", "!!float":
		if decimal().MatchString(node.Value) && json.Valid([]byte(node.Value)) {
			return json.Number(node.Value)
		}
	}
	return node.Value
}
