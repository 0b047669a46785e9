package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const mirrorKey = "x-mcp-header"

// MirroredParams are the arguments that modern HTTP repeats in headers: the
// path to each, by header name.
type MirroredParams map[string][]string

// ReadMirrored finds a schema's x-mcp-header marks. The protocol has a client
// drop a tool whose marks break its rules.
func ReadMirrored(schema json.RawMessage) (MirroredParams, error) {
	if !bytes.Contains(schema, []byte(mirrorKey)) {
		return nil, nil
	}
	var root any
	if err := jsonx.Unmarshal(schema, &root); err != nil {
		return nil, err
	}
	m := MirroredParams{}
	return m, m.collect(root, nil, true)
}

// collect walks a schema. reachable says that only "properties" led to it.
func (m MirroredParams) collect(node any, path []string, reachable bool) error {
	var errs []error
	list, _ := node.([]any)
	for _, item := range list {
		errs = append(errs, m.collect(item, nil, false))
	}
	schema, _ := node.(map[string]any)
	for keyword, value := range schema {
		switch keyword {
		case mirrorKey:
			errs = append(errs, m.add(value, schema["type"], path, reachable))
		case "const", "default", "enum", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			named, _ := value.(map[string]any)
			for name, sub := range named {
				errs = append(errs, m.collect(sub, append(path, name), reachable && keyword == "properties"))
			}
		default:
			errs = append(errs, m.collect(value, nil, false))
		}
	}
	return errors.Join(errs...)
}

func (m MirroredParams) add(mark, kind any, path []string, reachable bool) error {
	name, _ := mark.(string)
	header := http.CanonicalHeaderKey(HeaderParamPrefix + name)
	notToken := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	switch {
	case name == "" || strings.ContainsFunc(name, notToken):
		return fmt.Errorf("%s %q is not a header name", mirrorKey, name)
	case !reachable || len(path) == 0:
		return fmt.Errorf("%s %q is not on a plain property", mirrorKey, name)
	case kind != "string" && kind != "integer" && kind != "boolean":
		return fmt.Errorf("%s %q is not on a string, integer or boolean", mirrorKey, name)
	case m[header] != nil:
		return fmt.Errorf("%s %q is used twice", mirrorKey, name)
	}
	m[header] = slices.Clone(path)
	return nil
}

// Headers returns the headers that go with a call's arguments.
func (m MirroredParams) Headers(arguments json.RawMessage) http.Header {
	if len(m) == 0 {
		return nil
	}
	header := http.Header{}
	for name, path := range m {
		value := argumentAt(arguments, path)
		if jsonx.IsNull(value) || value[0] == '{' || value[0] == '[' {
			continue
		}
		if text, isText := jsonx.String(value); isText {
			header.Set(name, EncodeHeaderValue(text))
		} else {
			header.Set(name, string(value))
		}
	}
	return header
}

// argumentAt returns the value at a path of keys, or nil.
func argumentAt(value json.RawMessage, path []string) json.RawMessage {
	for _, key := range path {
		value = jsonx.Field(value, key)
	}
	return value
}
