package params

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// UnknownKeyError is a key that the schema does not declare. Most tools ignore
// such a key, so a mistypeNames would otherwise pass unseen.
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
	fields := Fields(schema)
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
			members[i].Value = Array(append(Elements(members[i].Value), Elements(value)...))
		default:
			return nil, fmt.Errorf("%q is given twice, and is no array", f.Name)
		}
	}
	return Join(members), nil
}

func parsePair(schema json.RawMessage, fields []Field, word string) (Field, json.RawMessage, error) {
	key, typed, ok := strings.Cut(word, "=")
	key, literal := strings.CutSuffix(key, ":")
	if !ok || key == "" || key[0] == '{' {
		return Field{}, nil, fmt.Errorf("%q is not key=value; give such pairs, or one quoted JSON object", text.Cut(word, 64))
	}
	f := Field{Name: key}
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == key }); i >= 0 {
		f = fields[i]
	} else if n := decode[node](schema); n["properties"] != nil && !literal && !allowsOtherKeys(n) {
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

// allowsOtherKeys reports whether a schema says that it has keys beyond its properties.
func allowsOtherKeys(n node) bool {
	return slices.ContainsFunc([]string{"additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"},
		func(key string) bool { return n[key] != nil && string(n[key]) != "false" })
}

// Value returns the JSON that typed stands for. Where the field allows a
// string, it is that string. Numbers keep their digits.
func (f Field) Value(typed string) (json.RawMessage, error) {
	if !utf8.ValidString(typed) {
		return nil, errors.New("the text is not UTF-8")
	}
	if i := slices.IndexFunc(f.Choices, func(c Choice) bool { return Text(c.Value) == typed }); i >= 0 {
		return f.Choices[i].Value, nil
	}
	raw := json.RawMessage(strings.TrimSpace(typed))
	kind := kindOf(raw)
	switch {
	case f.Is("string") && (!f.Is(kind) || kind != "array" && kind != "object"):
		return jsonx.AppendString(nil, typed), nil
	case f.Is(kind), kind == "number" && f.Is("integer"), len(f.Types) == 0 && kind != "":
		return raw, nil
	case len(f.Types) == 0:
		return jsonx.AppendString(nil, typed), nil
	case f.Is("array") && !bytes.HasPrefix(raw, []byte(`["`)): // such text is a mistyped array, not one element
		var item Field
		if f.Items != nil {
			item = *f.Items
		}
		value, err := item.Value(typed)
		return Array([]json.RawMessage{value}), err
	}
	var wanted []string
	for _, kind := range f.Types {
		wanted = append(wanted, cmp.Or(typeNames[kind], text.Line(kind)))
	}
	return nil, fmt.Errorf("%q is not %s", text.Cut(typed, 64), strings.Join(wanted, " or "))
}

var typeNames = map[string]string{
	"integer": "a whole number", "number": "a number", "boolean": "true or false", "object": "a JSON object", "array": "a JSON array",
}

// kindOf returns the type of a JSON value, or "" for a string and for what is not JSON.
func kindOf(raw []byte) string {
	if !jsonx.Valid(raw) {
		return ""
	}
	switch raw[0] {
	case '"':
		return ""
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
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

// Join returns the object of these members, in their order.
func Join(members []jsonx.Member) json.RawMessage {
	parts := make([][]byte, len(members))
	for i, m := range members {
		parts[i] = slices.Concat(jsonx.AppendString(nil, m.Key), []byte(":"), m.Value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(",")))
}

// Array returns the array of these values.
func Array(values []json.RawMessage) json.RawMessage {
	parts := make([][]byte, len(values))
	for i, value := range values {
		parts[i] = value
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(",")))
}

// Elements returns the elements of an array, or any other value alone.
func Elements(value json.RawMessage) []json.RawMessage {
	if kindOf(value) != "array" {
		return []json.RawMessage{value}
	}
	return decode[[]json.RawMessage](value)
}
