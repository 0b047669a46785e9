package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// schemas is an operation's pair of schemas, compiled on first use. Copies of
// an operation share it for as long as their schemas are the same.
type schemas struct {
	rawInput, rawOutput json.RawMessage

	once          sync.Once
	input, output *schema.Schema // nil if absent or broken
	broken        error
}

// SchemaError says why a schema of the operation cannot be fully enforced, if
// so. A server's tool then runs without that check, and its server is the judge.
func (o *Operation) SchemaError() error { return o.schemas().broken }

func (o *Operation) schemaCache() *schemas {
	if s := o.compiled; s != nil && bytes.Equal(s.rawInput, o.InputSchema) && bytes.Equal(s.rawOutput, o.OutputSchema) {
		return s
	}
	return &schemas{rawInput: o.InputSchema, rawOutput: o.OutputSchema}
}

func (o *Operation) schemas() *schemas {
	s := o.schemaCache()
	s.once.Do(func() { s.input, s.output = s.compile("input", s.rawInput), s.compile("output", s.rawOutput) })
	return s
}

func (s *schemas) compile(which string, raw json.RawMessage) *schema.Schema {
	if raw == nil {
		return nil
	}
	compiled, err := schema.Compile(raw)
	if err == nil && len(compiled.Unchecked()) > 0 {
		err = fmt.Errorf("the patterns %q are beyond Go's regexp package", compiled.Unchecked())
	}
	if err != nil {
		s.broken = errors.Join(s.broken, fmt.Errorf("%s schema: %w", which, err))
	}
	return compiled
}
