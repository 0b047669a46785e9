package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
)

// field is a property of an object's schema: a tool's argument, or a form's field.
type field struct {
	name     string
	required bool

	Type        json.RawMessage // a name, or a list of names
	Description string
	Default     json.RawMessage
	Enum        json.RawMessage
	OneOf       json.RawMessage
	Items       json.RawMessage
}

// fieldsOf returns the properties of schema in the order in which it lists them.
// It takes what it can from a schema of another shape.
func fieldsOf(schema json.RawMessage) (fields []field) {
	var object struct {
		Properties json.RawMessage
		Required   []string
	}
	_ = json.Unmarshal(schema, &object)
	properties := json.NewDecoder(bytes.NewReader(object.Properties))
	if opening, _ := properties.Token(); opening != json.Delim('{') {
		return nil
	}
	for properties.More() {
		key, _ := properties.Token()
		name, _ := key.(string)
		f := field{name: name, required: slices.Contains(object.Required, name)}
		_ = properties.Decode(&f)
		fields = append(fields, f)
	}
	return fields
}

// value returns what was typed as JSON. It is a string if the field takes one,
// or if it is no JSON. The schema's validator has the last word.
func (f field) value(typed string) json.RawMessage {
	if json.Valid([]byte(typed)) && !bytes.Contains(f.Type, []byte(`"string"`)) {
		return json.RawMessage(typed)
	}
	quoted, _ := json.Marshal(typed)
	return quoted
}

// parseArguments turns a JSON object, or key=value words, into a tool's arguments.
func parseArguments(schema json.RawMessage, line string) (json.RawMessage, error) {
	if strings.HasPrefix(line, "{") {
		return json.RawMessage(line), nil
	}
	parser := shellwords.NewParser()
	words, err := parser.Parse(line)
	if err != nil || parser.Position >= 0 {
		return nil, errors.New(`put a value with spaces or punctuation in quotes, as in text="it's (almost) done"`)
	}
	known := map[string]field{}
	for _, f := range fieldsOf(schema) {
		known[f.name] = f
	}
	args := map[string]json.RawMessage{}
	for _, word := range words {
		name, typed, ok := strings.Cut(word, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not key=value", word)
		}
		args[name] = known[name].value(typed)
	}
	return json.Marshal(args)
}
