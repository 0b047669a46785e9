package registry

import (
	"context"
	"errors"
	"reflect"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Typed returns op with run as its handler, and with any schema that it lacks
// derived from In and Out. A field is required unless it is omitempty or
// omitzero, and its jsonschema tag is its description. A type that encodes
// itself as text, such as netip.Addr, is a string. An Out that is a string
// or a *commands.Result is returned as it is, and has no schema. If a type has
// no schema, [New] says so.
func Typed[In, Out any](op Operation, run func(ctx context.Context, req Request, in In) (Out, error)) Operation {
	if op.InputSchema == nil {
		op.InputSchema, op.fault = schemaFor(reflect.TypeFor[In]())
	}
	out := reflect.TypeFor[Out]()
	plain := out == reflect.TypeFor[string]() || out == reflect.TypeFor[*commands.Result]()
	if op.OutputSchema == nil && !plain {
		var err error
		op.OutputSchema, err = schemaFor(out)
		op.fault = errors.Join(op.fault, err)
	}
	op.compiled = op.schemaCache()
	if run == nil {
		return op
	}
	op.Handler = func(ctx context.Context, req Request) (*commands.Result, error) {
		var in In
		if err := jsonx.Unmarshal(req.Arguments, &in); err != nil {
			return nil, invalidArguments(req.Operation, err)
		}
		value, err := run(ctx, req, in)
		if res, ok := any(value).(*commands.Result); ok {
			return res, err
		}
		if err != nil {
			return nil, err
		}
		if text, ok := any(value).(string); ok && plain {
			return TextResult(text), nil
		}
		if out.Kind() == reflect.Map && reflect.ValueOf(value).IsNil() {
			return StructuredResult(struct{}{})
		}
		return StructuredResult(value)
	}
	return op
}
