package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

// CallTyped is [View.Call] with in encoded as the arguments, and the result decoded into out, as by
// encoding/json. It decodes the structured content, or else the text. A *string gets the text itself.
// A number or a list is also found where a server has wrapped it as {"result": ...}. out is a pointer, or nil.
//
// If the tool has run, there is a result even beside an error. That then matches [registry.ErrFailed]
// if the tool reported a failure, or [registry.ErrInvalidOutput] if the result does not fit out.
func (v *View) CallTyped(ctx context.Context, tool string, in, out any, opts ...commands.CallOption) (*commands.Result, error) {
	if to := reflect.ValueOf(out); out != nil && (to.Kind() != reflect.Pointer || to.IsNil()) {
		return nil, callerr.NotSent(fmt.Errorf("%s: a result cannot be decoded into %T: give a pointer that is not nil", tool, out))
	}
	args, err := json.Marshal(in)
	if err != nil {
		return nil, callerr.NotSent(fmt.Errorf("%w: %w", commands.ErrInvalidArguments, err))
	}
	if jsonx.IsNull(args) {
		args = nil
	}
	res, err := v.Call(ctx, tool, args, opts...)
	switch {
	case err != nil || res.Task != nil:
		return res, err
	case res.IsError:
		return res, fmt.Errorf("%s: %w: %s", tool, registry.ErrFailed, text.Line(text.Cut(res.Text(), 1000)))
	}
	if err := decodeResult(res, out); err != nil {
		return res, fmt.Errorf("%s: %w: %w", tool, registry.ErrInvalidOutput, err)
	}
	return res, nil
}

func decodeResult(res *commands.Result, out any) error {
	switch out := out.(type) {
	case nil:
		return nil
	case *string:
		*out = res.Text()
		return nil
	}
	if structured := res.Structured(); !jsonx.IsNull(structured) {
		return decodeStructured(structured, out)
	}
	written := []byte(res.Text())
	if !jsonx.Valid(written) {
		return errors.New("it has no structured content, and its text is not JSON")
	}
	return json.Unmarshal(written, out)
}

// decodeStructured looks inside {"result": ...} if out takes no object. Structured content
// long had to be an object, so Python's servers wrap every other value in one.
func decodeStructured(structured json.RawMessage, out any) error {
	err := json.Unmarshal(structured, out)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	if !isMismatch || mismatch.Field != "" || mismatch.Type != reflect.TypeOf(out).Elem() {
		return err
	}
	members, _ := jsonx.Members(structured)
	if len(members) != 1 || members[0].Key != "result" {
		return err
	}
	return json.Unmarshal(members[0].Value, out)
}
