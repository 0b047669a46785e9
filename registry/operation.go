package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// Operation is something that can be found and run: a server's tool, or a
// handler of the application. Those that a [Registry] returns are shared, and
// must not be changed.
type Operation struct {
	// Name is unique, and matches ^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$.
	Name string `json:"name"`
	// Group is the server's name for a server's tool.
	Group string `json:"group,omitempty"`
	Title string `json:"title,omitempty"`
	// Summary is one line. It and Description each default to the other.
	Summary     string `json:"summary,omitempty"`
	Description string `json:"description,omitempty"`
	// InputSchema describes an object. Without one, any object will do.
	InputSchema json.RawMessage `json:"input_schema"`
	// OutputSchema, if set, describes the structured content of every success.
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	// ReadOnly says that it changes nothing. For a tool, that is its server's claim.
	ReadOnly bool `json:"read_only"`
	// Deferred operations are found by search, and left out of definitions for models.
	Deferred bool `json:"deferred,omitempty"`
	// AppOnly operations are for an MCP App's page, and never for a model. See [Config.AppTools].
	AppOnly bool `json:"app_only,omitempty"`

	Handler Handler `json:"-"`
	// Tool is the tool that the operation stands for, or nil.
	Tool *commands.Tool `json:"-"`

	compiled *schemas
	defined  *definition
	fault    error // from Typed
}

// Handler runs an operation. Beside an error it may return a result with diagnostics.
type Handler func(ctx context.Context, req Request) (*commands.Result, error)

// CallFunc runs a server's tool by name. One that calls another must pass opts on, and
// wrap the error that it gets: that is how a registry learns that a tool's definition has changed.
type CallFunc func(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error)

// FromTool returns the operation that runs tool through call.
func FromTool(tool commands.Tool, call CallFunc) Operation {
	return fromTool(&tool, toolHandler(call))
}

func fromTool(tool *commands.Tool, handler Handler) Operation {
	return Operation{
		Name: tool.Name, Group: tool.Server, Title: tool.Title, Description: tool.Description,
		InputSchema: tool.InputSchema, OutputSchema: tool.OutputSchema,
		ReadOnly: tool.ReadOnly, Deferred: tool.Deferred, AppOnly: tool.AppOnly(), Handler: handler, Tool: tool,
	}.withDefaults()
}

// Call validates args and runs the operation, under no policy. Its errors are
// those of [Registry.Invoke].
func (o Operation) Call(ctx context.Context, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	op, err := o.prepare()
	if err != nil {
		return nil, err
	}
	return (&Registry{policy: AllowRegistered(), appTools: true}).run(ctx, op, args, opts)
}

func (o Operation) withDefaults() Operation {
	if o.Description == "" {
		o.Description = o.Summary
	}
	if o.Summary == "" {
		o.Summary = summarize(o.Description, o.Title)
	}
	if jsonx.IsNull(o.InputSchema) {
		o.InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	if jsonx.IsNull(o.OutputSchema) {
		o.OutputSchema = nil
	}
	o.compiled, o.defined = o.schemaCache(), nil
	return o
}

var legalName = lazy.Regexp(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)

// prepare checks an operation that the application gave, and returns a copy for use.
func (o Operation) prepare() (*Operation, error) {
	o = o.withDefaults()
	var err error
	switch {
	case !legalName().MatchString(o.Name):
		err = fmt.Errorf("the name must match %s", legalName())
	case o.fault != nil:
		err = o.fault
	case o.Handler == nil:
		err = errors.New("it has no handler")
	case o.Tool != nil: // a server's tool is kept whatever is wrong with its summary or schemas
	case o.Summary == "":
		err = errors.New("it has no summary")
	case o.SchemaError() != nil:
		err = o.SchemaError()
	case !describesObject(o.InputSchema):
		err = errors.New(`its input schema must have "type": "object"`)
	}
	if err != nil {
		return nil, fmt.Errorf("operation %q: %w", o.Name, err)
	}
	return o.shared(), nil
}

// shared returns a copy that is never changed again, and so can keep its definition.
func (o Operation) shared() *Operation {
	o.defined = &definition{of: &o}
	return &o
}

func describesObject(raw json.RawMessage) bool {
	var root struct {
		Type string `json:"type"`
	}
	return jsonx.Unmarshal(raw, &root) == nil && root.Type == "object"
}
