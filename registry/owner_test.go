package registry_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

var ann = commands.Owner{User: "ann", Session: "first"}

// scriptedSource is a source whose calls end as the test says.
type scriptedSource struct {
	*source
	call func(context.Context) (*commands.Result, error)
}

func (s scriptedSource) Call(ctx context.Context, _ string, _ json.RawMessage, _ ...commands.CallOption) (*commands.Result, error) {
	return s.call(ctx)
}

// onEachPath calls the tool db__run as ann in each way that there is, and checks each outcome.
func onEachPath(t *testing.T, call func(context.Context) (*commands.Result, error), check func(*testing.T, *commands.Result, error)) {
	reg := newRegistry(t, registry.Config{
		Source:        sourceOf(scriptedSource{newSource(tool("db", "run", "Run.")), call}),
		Policy:        registry.AllowRegistered().Confirm(),
		OnElicitation: func(q *commands.Elicitation) { _ = q.Accept(nil) },
	})
	ctx, args := commands.WithOwner(t.Context(), ann), raw(`{"name":"db__run"}`)
	for name, r := range map[string]*registry.Registry{"db__run": reg, registry.CallTool: reg.Meta()} {
		t.Run("Invoke "+name, func(t *testing.T) {
			res, err := r.Invoke(ctx, name, args)
			check(t, res, err)
		})
		t.Run("Resume "+name, func(t *testing.T) {
			waiting := must(r.Start(ctx, name, args)).Suspended
			step, err := r.Resume(commands.WithOwner(ctx, commands.Owner{User: "ann", Session: "second"}), waiting, yes)
			check(t, step.Result, err)
		})
	}
}

func TestTheOwnerAndTheRestartPassThrough(t *testing.T) {
	onEachPath(t, func(ctx context.Context) (*commands.Result, error) {
		res := registry.TextResult(fmt.Sprint(commands.OwnerOf(ctx)))
		res.Restarted = true
		return res, nil
	}, func(t *testing.T, res *commands.Result, err error) {
		if err != nil || !res.Restarted || res.Text() != fmt.Sprint(ann) {
			t.Errorf("got %+v and %v", res, err)
		}
	})
}

func TestLostStateIsReportedAndNotRetried(t *testing.T) {
	calls := 0
	onEachPath(t, func(context.Context) (*commands.Result, error) {
		calls++
		return nil, fmt.Errorf("%w: %w", commands.ErrNotSent, commands.ErrStateLost)
	}, func(t *testing.T, _ *commands.Result, err error) {
		wantError(t, err, commands.ErrStateLost.Error(), commands.ErrStateLost, commands.ErrNotSent)
		if calls != 1 {
			t.Errorf("the source was called %d times", calls)
		}
		calls = 0
	})
}

func TestARestartOutlastsAWithheldResult(t *testing.T) {
	op := echo("count")
	op.OutputSchema = raw(`{"type":"object"}`)
	op.Handler = func(context.Context, registry.Request) (*commands.Result, error) {
		return &commands.Result{Raw: registry.TextResult("unchecked").Raw, Restarted: true}, nil
	}
	res, err := op.Call(t.Context(), nil)
	wantError(t, err, "", registry.ErrInvalidOutput)
	if res == nil || !res.Restarted || res.Text() != "" {
		t.Errorf("got %+v", res)
	}
}

func TestOnlyItsUserResumesACall(t *testing.T) {
	reg, ctx := newRegistry(t, new(booking).config()), commands.WithOwner(as(t.Context(), "team"), ann)
	waiting := must(reg.Start(ctx, "book", nil)).Suspended
	for scope, user := range map[string]string{"team": "bob", "teamann": "", "tea": "mann"} {
		_, err := reg.Resume(commands.WithOwner(as(ctx, scope), commands.Owner{User: user}), waiting, three)
		wantError(t, err, "", registry.ErrInvalidToken)
	}
	must(reg.Resume(ctx, waiting, three))
}

func TestAQuestionNamesItsOwner(t *testing.T) {
	var asked commands.Owner
	reg := newRegistry(t, registry.Config{
		Operations: []registry.Operation{echo("echo")},
		Policy:     registry.AllowRegistered().Confirm(),
		OnElicitation: func(q *commands.Elicitation) {
			asked = q.Owner
			_ = q.Accept(nil)
		},
	})
	must(reg.Invoke(commands.WithOwner(t.Context(), ann), "echo", nil))
	if asked != ann {
		t.Errorf("the question is for %+v", asked)
	}
}
