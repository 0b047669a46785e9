// Package schema validates JSON against JSON Schemas, with exact numbers, in
// bounded time, and without ever loading a remote or local $ref.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	location = "mcpvisor:///schema.json"
	// maxParts bounds compiling, whose time grows with the square of the subschemas.
	maxParts = 10_000
)

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	compiled *jsonschema.Schema
	// size counts the subschemas.
	size int
	// twins holds the names of properties that differ from another's only by case.
	twins     map[string]bool
	unchecked []string
}

// Compile compiles a schema, as draft 2020-12 unless it names another. In every
// draft, "format" is only an annotation.
func Compile(raw []byte) (*Schema, error) { return compile(raw, false) }

// CompileForm is Compile with "format" enforced, as elicitation requires.
func CompileForm(raw []byte) (*Schema, error) { return compile(raw, true) }

func compile(raw []byte, formats bool) (*Schema, error) {
	doc, err := parse(raw, false)
	if err != nil {
		return nil, err
	}
	if parts(doc.value) > maxParts {
		return nil, fmt.Errorf("too large to check: it has more than %d parts", maxParts)
	}
	admitNulls(doc.value)
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	c.UseRegexpEngine(compilePattern)
	if formats {
		c.AssertFormat()
	}
	if err := c.AddResource(location, doc.value); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(location)
	if meta, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, explain(meta.Err, nil)
	} else if err != nil {
		return nil, err
	}

	all := reachable(compiled)
	s := &Schema{compiled: compiled, size: len(all), twins: map[string]bool{}, unchecked: uncheckedPatterns(all)}
	folded := map[string]string{}
	for _, sub := range all {
		for name := range sub.Properties {
			if other, seen := folded[fold(name)]; seen && other != name {
				s.twins[name], s.twins[other] = true, true
			}
			folded[fold(name)] = name
		}
		if !formats {
			sub.Format = nil
		}
		if len(s.unchecked) > 0 {
			relax(sub)
		}
	}
	// This finds references that loop or multiply whatever the value is.
	if err := s.survey(Document{nodes: 1}, false); err != nil {
		return nil, err
	}
	return s, nil
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// parts counts the values that could be schemas.
func parts(value any) (n int) {
	switch value := value.(type) {
	case bool:
		n++
	case map[string]any:
		n++
		for _, member := range value {
			n += parts(member)
		}
	case []any:
		for _, item := range value {
			n += parts(item)
		}
	}
	return n
}

// Unchecked returns the patterns that Go cannot compile, such as those with
// lookahead. The schema lets through whatever could depend on them.
func (s *Schema) Unchecked() []string { return slices.Clone(s.unchecked) }

// Validate returns an error that names the places where raw breaks the schema.
func (s *Schema) Validate(raw []byte) error {
	doc, err := parse(raw, false)
	if err != nil {
		return err
	}
	return s.validate(doc, false)
}

// Check is Validate for arguments. It also refuses an undeclared key that
// differs from a declared one only by case, which some parsers would take for it.
func (s *Schema) Check(doc Document) error { return s.validate(doc, true) }

func (s *Schema) validate(doc Document, keys bool) error {
	if err := s.survey(doc, keys); err != nil {
		return err
	}
	if err := s.compiled.Validate(doc.value); err != nil {
		return explain(err, s.compiled)
	}
	return nil
}
