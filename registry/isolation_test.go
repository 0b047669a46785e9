package registry_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/registry"
)

// hook runs a function once, at the next call of fire.
type hook struct{ next atomic.Pointer[func()] }

func (h *hook) set(f func()) { h.next.Store(&f) }

func (h *hook) fire() {
	if f := h.next.Swap(nil); f != nil {
		(*f)()
	}
}

// host is a source and a policy with a hook in each of their functions.
type host struct {
	*source
	inVersion, inTools, inAuthorize, inScopeKey hook
}

func (h *host) Version() uint64 {
	defer h.inVersion.fire()
	return h.source.Version()
}

func (h *host) Tools() map[string]bridge.ToolList {
	defer h.inTools.fire()
	return h.source.Tools()
}

func (h *host) hooks() map[string]*hook {
	return map[string]*hook{"Version": &h.inVersion, "Tools": &h.inTools, "Authorize": &h.inAuthorize, "ScopeKey": &h.inScopeKey}
}

func newHost(t *testing.T) (*host, *registry.Registry) {
	h := &host{source: newSource(tool("s", "old", "Sends mail."))}
	policy := registry.Policy{
		Authorize: func(context.Context, registry.Request) error {
			h.inAuthorize.fire()
			return nil
		},
		ScopeKey: func(context.Context) string {
			h.inScopeKey.fire()
			return ""
		},
	}
	return h, newRegistry(t, registry.Config{Source: sourceOf(h), Policy: policy.Confirm()})
}

func wantHits(t *testing.T, reg *registry.Registry, want string) {
	t.Helper()
	page := must(reg.Search(t.Context(), registry.Query{Text: "mail"}))
	if got := strings.Join(hitNames(page), " "); got != want {
		t.Errorf("found %q, want %q", got, want)
	}
}

// Under any of the registry's locks, the inner search would deadlock.
func TestHostCodeRunsUnderNoLock(t *testing.T) {
	h, reg := newHost(t)
	for name, hook := range h.hooks() {
		h.set("s", tool("s", "old", "Sends mail."))
		hook.set(func() {
			h.set("s", tool("s", name, "Sends mail."))
			wantHits(t, reg, "s__"+name)
		})
		must(reg.Search(t.Context(), registry.Query{Text: "mail"}))
		wantHits(t, reg, "s__"+name)
	}
}

func TestASlowReadingOfTheSourceDoesNotUndoALaterOne(t *testing.T) {
	h, reg := newHost(t)
	h.set("s", tool("s", "withdrawn", ""))
	h.inTools.set(func() {
		h.set("s", tool("s", "new", ""))
		reg.List(t.Context())
	})
	if ops := reg.List(t.Context()); len(ops) != 1 || ops[0].Name != "s__new" {
		t.Errorf("listed %v", ops)
	}
}

func TestAPanicInHostCodeCostsOneCall(t *testing.T) {
	h, reg := newHost(t)
	ctx := t.Context()
	suspended := must(reg.Start(ctx, "s__old", nil)).Suspended
	calls := map[string]func() error{
		"Search":  func() error { return errorOf(reg.Search(ctx, registry.Query{Text: "mail"})) },
		"Start":   func() error { return errorOf(reg.Start(ctx, "s__old", nil)) },
		"Resume":  func() error { return errorOf(reg.Resume(ctx, suspended, yes)) },
		"Inspect": func() error { return errorOf(reg.Inspect(ctx, "s__old")) },
	}
	for method, call := range calls {
		for name, hook := range h.hooks() {
			if method == "Inspect" && name == "ScopeKey" { // which it does not call
				continue
			}
			h.set("s", tool("s", "old", "Sends mail."))
			hook.set(func() { panic("boom") })
			err := call()
			if _, ok := errors.AsType[*registry.PanicError](err); !ok {
				t.Fatalf("%s does not report a panic in %s: %v", method, name, err)
			}
			wantHits(t, reg, "s__old")
		}
	}
	must(reg.Resume(ctx, suspended, yes))
}

func errorOf[T any](_ T, err error) error { return err }

func TestUnclaimedResultsAreBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const size = 1 << 20
		impatient := echo("impatient")
		impatient.Handler = func(ctx context.Context, req registry.Request) (*commands.Result, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, _ = req.Ask(ctx, commands.Question{Message: "Sure?"})
			return registry.TextResult(strings.Repeat("x", size)), nil
		}
		reg := newRegistry(t, registry.Config{Operations: []registry.Operation{impatient}, Policy: perUser(), MaxSuspendedBytes: size})
		ctx := t.Context()
		kept := must(reg.Start(ctx, "impatient", nil)).Suspended
		time.Sleep(time.Millisecond)
		dropped := must(reg.Start(ctx, "impatient", nil)).Suspended
		time.Sleep(time.Minute)

		_, err := reg.Start(ctx, "impatient", nil)
		wantError(t, err, "too much memory", commands.ErrBusy, commands.ErrNotSent)
		must(reg.Start(as(ctx, "other"), "impatient", nil))
		_, err = reg.Resume(ctx, dropped, yes)
		wantError(t, err, "no room to keep its result", commands.ErrOutcomeUnknown)
		if step := must(reg.Resume(ctx, kept, yes)); len(step.Result.Text()) != size {
			t.Errorf("got %d bytes", len(step.Result.Text()))
		}
		must(reg.Start(ctx, "impatient", nil))
	})
}

func TestArgumentsAndQuestionsOfSuspendedCallsAreBounded(t *testing.T) {
	// The question repeats the arguments, so the call holds them twice.
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{echo("echo")}, Policy: perUser().Confirm(), MaxSuspendedBytes: 1 << 20})
	_, err := reg.Start(t.Context(), "echo", raw(`{"a":"`+strings.Repeat("x", 600<<10)+`"}`))
	wantError(t, err, "too much memory", commands.ErrBusy, commands.ErrOutcomeUnknown)
}
