// Package params turns a command line's arguments into JSON, as a schema directs.
package params

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// UnknownKeyError is a key that the schema does not declare. Most tools ignore
// such a key, so a typo would otherwise pass unseen.
type UnknownKeyError struct {
	Key   string
	Known []string
}

func (e *UnknownKeyError) Error() string {
	return fmt.Sprintf("unknown argument %q; it takes %s", e.Key, cmp.Or(text.Line(strings.Join(e.Known, ", ")), "none"))
}

// Parse returns the object that words spell: one JSON object, or pairs. In
// key=value the schema gives the type, and repeating an array's key adds to it.
// In key:=value the value is JSON, and the key need not be declared.
func Parse(schema json.RawMessage, words []string) (json.RawMessage, error) {
	if len(words) == 1 && strings.HasPrefix(strings.TrimSpace(words[0]), "{") {
		return Object([]byte(words[0]))
	}
	fields := commands.FieldsOf(schema)
	var members []jsonx.Member
	for _, word := range words {
		f, value, err := parsePair(schema, fields, word)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(members, func(m jsonx.Member) bool { return m.Key == f.Name })
		switch {
		case i < 0:
			members = append(members, jsonx.Member{Key: f.Name, Value: value})
		case f.Is("array"):
			members[i].Value = jsonx.Array(append(Elements(members[i].Value), Elements(value)...))
		default:
			return nil, fmt.Errorf("%q is given twice, and is no array", f.Name)
		}
	}
	return jsonx.Object(members), nil
}

func parsePair(schema json.RawMessage, fields []commands.Field, word string) (commands.Field, json.RawMessage, error) {
	key, typed, ok := strings.Cut(word, "=")
	key, literal := strings.CutSuffix(key, ":")
	if !ok || key == "" || key[0] == '{' {
		return commands.Field{}, nil, fmt.Errorf("%q is not key=value; give such pairs, or one quoted JSON object", text.Cut(word, 64))
	}
	f := commands.Field{Name: key}
	if i := slices.IndexFunc(fields, func(f commands.Field) bool { return f.Name == key }); i >= 0 {
		f = fields[i]
	} else if n := jsonx.Lenient[node](schema); n["properties"] != nil && !literal && !allowsOtherKeys(n) {
		err := &UnknownKeyError{Key: key}
		for _, f := range fields {
			err.Known = append(err.Known, f.Name)
		}
		return f, nil, err
	}
	if literal {
		if !jsonx.Valid([]byte(typed)) {
			return f, nil, fmt.Errorf("%q: what follows := must be JSON", key)
		}
		return f, json.RawMessage(strings.TrimSpace(typed)), nil
	}
	value, err := f.Value(typed)
	if err != nil {
		err = fmt.Errorf("%q: %w", key, err)
	}
	return f, value, err
}

// node is a schema, by its keywords.
type node map[string]json.RawMessage

// TakesNothing reports whether a schema lists its properties, and they are none.
func TakesNothing(schema json.RawMessage) bool {
	n := jsonx.Lenient[node](schema)
	return n["properties"] != nil && len(jsonx.Lenient[node](n["properties"])) == 0 && !allowsOtherKeys(n)
}

// allowsOtherKeys reports whether a schema says that it has keys beyond its properties.
func allowsOtherKeys(n node) bool {
	return slices.ContainsFunc([]string{"additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"},
		func(key string) bool { return n[key] != nil && string(n[key]) != "false" })
}

// Object returns data if it is one JSON object, and otherwise says where it is not.
func Object(data []byte) (json.RawMessage, error) {
	var raw json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
		}
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	}
	if !jsonx.IsObject(raw) {
		return nil, errors.New("the arguments must be a JSON object")
	}
	return raw, nil
}

// Elements returns the elements of an array, or any other value alone.
func Elements(value json.RawMessage) []json.RawMessage {
	if !bytes.HasPrefix(value, []byte("[")) {
		return []json.RawMessage{value}
	}
	return jsonx.Lenient[[]json.RawMessage](value)
}
