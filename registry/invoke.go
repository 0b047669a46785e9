package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxDecisions bounds how often one call is validated and authorized. That is
// done again each time that its server turns out to define the tool differently.
const maxDecisions = 3

// Invoke validates args, asks the policy, and runs the operation to its end.
// The options reach the runtime as they are. Empty or null args are {}.
// Slips that have one meaning, such as "5" for a number, are mended first.
//
// A nil error means success, and nothing else does. Beside an error there may
// be a result: the tool's own account with [ErrFailed], a server's unchanged
// result with [ErrInvalidOutput], or a handler's diagnostics.
//
// An error that matches [commands.ErrStateLost] must not be retried, although it
// matches [commands.ErrNotSent]: the call would run without the steps before it.
//
// If the running server lists the tool differently from the catalogue, nothing
// is sent until validation and the policy have passed the new definition.
func (r *Registry) Invoke(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (res *commands.Result, err error) {
	defer recoverInto(&err)
	op, err := r.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.run(ctx, op, args, opts)
}

func (r *Registry) run(ctx context.Context, op *Operation, args json.RawMessage, opts []commands.CallOption) (res *commands.Result, err error) {
	defer recoverInto(&err)
	passUnchanged := r.skipToolInput && op.Tool != nil
	var doc schema.Document
	if passUnchanged {
		err = vetArguments(args)
	} else {
		doc, err = parseArguments(args)
	}
	if err != nil {
		return nil, invalidArguments(op, err)
	}
	for range maxDecisions {
		req := Request{Action: Execute, Operation: op, Arguments: orEmpty(args), opts: opts, onElicitation: r.onElicitation}
		if !passUnchanged {
			req.Arguments, err = op.validArguments(doc)
			if err != nil {
				return nil, invalidArguments(op, err)
			}
		}
		if err := r.authorize(ctx, req); err != nil {
			return nil, err
		}
		res, err := op.Handler(ctx, req)
		if err == nil {
			return r.checkResult(op, res)
		}
		changed, ok := errors.AsType[*changedError](err)
		if !ok || changed.from != op {
			return res, err
		}
		op = op.redefined(&changed.to)
		if !r.visible(ctx, op) {
			return nil, unknown(op.Name, ErrDenied)
		}
	}
	return nil, refuse("%s: %w: the tool's definition keeps changing", op.Name, commands.ErrUnavailable)
}

// orEmpty returns {} for arguments that are absent or null.
func orEmpty(args json.RawMessage) json.RawMessage {
	args = bytes.TrimSpace(args)
	if jsonx.IsNull(args) {
		return json.RawMessage("{}")
	}
	return args
}

var errNoObject = errors.New("they must be a JSON object")

// vetArguments is for arguments that go to their server as they are.
func vetArguments(args json.RawMessage) error {
	args = orEmpty(args)
	err := schema.Vet(args)
	if err == nil && !jsonx.IsObject(args) {
		return errNoObject
	}
	return err
}

func parseArguments(args json.RawMessage) (schema.Document, error) {
	args = orEmpty(args)
	doc, err := schema.Parse(args)
	if err == nil && !jsonx.IsObject(args) {
		err = errNoObject
	}
	return doc, err
}

func invalidArguments(op *Operation, why error) error {
	return refuse("%w for %s: %w", commands.ErrInvalidArguments, op.Name, why)
}

// validArguments returns the bytes that the policy and the tool get. Only
// arguments that the schema refuses are mended.
func (o *Operation) validArguments(doc schema.Document) (json.RawMessage, error) {
	input := o.schemas().input
	if input == nil {
		return doc.Canonical, nil
	}
	err := input.Check(doc)
	if err == nil {
		return doc.Canonical, nil
	}
	mended, changed := input.Mend(doc)
	if !changed {
		return nil, err
	}
	return mended.Canonical, input.Check(mended)
}

func (r *Registry) authorize(ctx context.Context, req Request) error {
	op := req.Operation
	denial := r.policy.Authorize(ctx, req)
	if err := ctx.Err(); err != nil {
		return refuse("%s: %w", op.Name, err)
	}
	if denial != nil {
		return refuse("%s is %w: %w", op.Name, ErrDenied, denial)
	}
	return nil
}

func (r *Registry) checkResult(op *Operation, res *commands.Result) (*commands.Result, error) {
	if res == nil {
		res = emptyResult()
	}
	if res.IsError {
		return res, fmt.Errorf("%s: %w", op.Name, ErrFailed)
	}
	if res.Task != nil || (r.skipToolOutput && op.Tool != nil) { // a task has no output yet
		return res, nil
	}
	output := op.schemas().output
	if output == nil {
		return res, nil
	}
	err := checkOutput(output, res.Raw)
	if err == nil {
		return res, nil
	}
	if op.Tool == nil { // only a server's result is passed on in spite of its schema
		res = withheld(res)
	}
	return res, fmt.Errorf("%w from %s: %w", ErrInvalidOutput, op.Name, err)
}

func emptyResult() *commands.Result { return commands.NewResult(json.RawMessage(`{"content":[]}`)) }

// withheld returns what is left of a result that must not be shown: nothing,
// unless it tells of a restart.
func withheld(res *commands.Result) *commands.Result {
	if !res.Restarted {
		return nil
	}
	left := emptyResult()
	left.Restarted = true
	return left
}

func checkOutput(output *schema.Schema, raw json.RawMessage) error {
	var result struct {
		Type       string          `json:"resultType"`
		Structured json.RawMessage `json:"structuredContent"`
	}
	if err := jsonx.Unmarshal(raw, &result); err != nil {
		return err
	}
	if result.Type == wire.ResultInputRequired {
		return nil // a question that a proxy passes on; the tool's output comes later
	}
	if result.Structured == nil {
		return errors.New("it has an output schema, but returned no structured content")
	}
	return output.Validate(result.Structured)
}

// changedError stops a call whose tool is not the one that was decided on.
type changedError struct {
	from *Operation
	to   commands.Tool
}

func (*changedError) Error() string { return "the tool's definition has changed" }

// toolHandler runs a server's tool, but only while the server defines it as the operation does.
func toolHandler(call CallFunc) Handler {
	return func(ctx context.Context, req Request) (*commands.Result, error) {
		op := req.Operation
		onlyIfUnchanged := func(o *commands.CallOptions) {
			next := bridge.Options(o).Admit
			bridge.Options(o).Admit = func(live commands.Tool) error {
				if !sameTool(op.Tool, &live) {
					return &changedError{op, live}
				}
				if next != nil {
					return next(live)
				}
				return nil
			}
		}
		return call(ctx, op.Tool.Name, req.Arguments, append(req.Options(), onlyIfUnchanged)...)
	}
}

// redefined returns the operation for a newer definition of its tool. What the
// application changed in the old one stays changed.
func (o *Operation) redefined(live *commands.Tool) *Operation {
	was, next := fromTool(o.Tool, nil), fromTool(live, o.Handler)
	next.Name = o.Name
	if o.Group != was.Group {
		next.Group = o.Group
	}
	if o.ReadOnly != was.ReadOnly {
		next.ReadOnly = o.ReadOnly
	}
	if !bytes.Equal(o.InputSchema, was.InputSchema) {
		next.InputSchema = o.InputSchema
	}
	return next.withDefaults().shared()
}
