package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/mcpvisor/mcpvisor/commands"
)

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
	fields := map[string]commands.Field{}
	for _, field := range commands.FieldsOf(schema) {
		fields[field.Name] = field
	}
	args := map[string]json.RawMessage{}
	for _, word := range words {
		name, typed, ok := strings.Cut(word, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not key=value", word)
		}
		// A name that the schema lacks gets the zero Field, which takes any value.
		args[name], err = fields[name].Value(typed)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return json.Marshal(args)
}
