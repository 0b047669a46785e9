// Package schema validates JSON against JSON Schemas, with exact numbers and
// without ever loading a remote or local $ref.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const location = "mcpvisor:///schema.json"

// Schema is a compiled schema.
type Schema struct{ compiled *jsonschema.Schema }

// Compile compiles a schema, as draft 2020-12 unless it names another.
func Compile(raw []byte) (*Schema, error) { return compile(raw, jsonschema.NewCompiler()) }

// CompileForm is Compile with "format" enforced, as elicitation requires.
func CompileForm(raw []byte) (*Schema, error) {
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	return compile(raw, c)
}

func compile(raw []byte, c *jsonschema.Compiler) (*Schema, error) {
	doc, err := parse(raw, false)
	if err != nil {
		return nil, err
	}
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource(location, doc.value); err != nil {
		return nil, err
	}
	compiled, err := c.Compile(location)
	if err != nil {
		return nil, err
	}
	return &Schema{compiled}, nil
}

// Validate returns an error that names each place where raw breaks the schema.
func (s *Schema) Validate(raw []byte) error {
	doc, err := parse(raw, false)
	if err != nil {
		return err
	}
	return s.Check(doc)
}

// Check is Validate for a document that is already parsed.
func (s *Schema) Check(doc Document) error {
	var invalid *jsonschema.ValidationError
	if err := s.compiled.Validate(doc.value); !errors.As(err, &invalid) {
		return err
	}
	faults := leaves(invalid, message.NewPrinter(language.English))
	slices.Sort(faults)
	return errors.New(strings.Join(slices.Compact(faults), "; "))
}

func leaves(e *jsonschema.ValidationError, p *message.Printer) (faults []string) {
	for _, cause := range e.Causes {
		faults = append(faults, leaves(cause, p)...)
	}
	if len(faults) > 0 {
		return faults
	}
	fault := e.ErrorKind.LocalizedString(p)
	if len(e.InstanceLocation) > 0 {
		fault = fmt.Sprintf("%s: %s", strings.Join(e.InstanceLocation, "."), fault)
	}
	return []string{fault}
}
