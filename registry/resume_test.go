package registry_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/registry"
)

var (
	yes   = commands.Answer{Action: commands.Accepted}
	three = commands.Answer{Action: commands.Accepted, Content: raw(`{"n":3}`)}
)

// booking asks for a form and then for a visit, and counts how its runs end.
type booking struct{ booked, cancelled atomic.Int32 }

func (b *booking) config() registry.Config {
	op := echo("book")
	op.Handler = func(ctx context.Context, req registry.Request) (*commands.Result, error) {
		req.Report(commands.Progress{Done: 1})
		form, err := req.Ask(ctx, commands.Question{Message: "How many?", Schema: raw(`{"properties":{"n":{"type":"integer"}},"required":["n"]}`)})
		if err != nil || form.Action != commands.Accepted {
			b.cancelled.Add(1)
			return nil, errors.Join(err, errors.New("no form"))
		}
		req.Report(commands.Progress{Done: 2})
		if _, err := req.Ask(ctx, commands.Question{Message: "Pay.", URL: "https://pay.invalid/"}); err != nil {
			return nil, err
		}
		b.booked.Add(1)
		return registry.TextResult(string(form.Content)), nil
	}
	return registry.Config{Operations: []registry.Operation{op}, Policy: perUser()}
}

func TestSuspendAndResume(t *testing.T) {
	var b booking
	reg := newRegistry(t, b.config())
	var first, second float64
	request, end := context.WithCancel(t.Context())
	form := must(reg.Start(request, "book", nil, commands.OnProgress(func(p commands.Progress) { first += p.Done }))).Suspended
	end()

	for _, bad := range []commands.Answer{yes, {Action: "maybe"}} {
		_, err := reg.Resume(t.Context(), form, bad)
		wantError(t, err, "", commands.ErrInvalidAnswer)
	}
	visit := must(reg.Resume(t.Context(), form, three, commands.OnProgress(func(p commands.Progress) { second += p.Done }))).Suspended
	if form.Question.Message != "How many?" || visit.Question.URL == "" || first != 1 || second != 2 {
		t.Errorf("got %v and %v, with progress %v and %v", form, visit, first, second)
	}
	_, err := reg.Resume(t.Context(), form, three)
	wantError(t, err, "", registry.ErrInvalidToken)
	if out := must(reg.Resume(t.Context(), visit, yes)); out.Suspended != nil || out.Result.Text() != `{"n":3}` {
		t.Errorf("got %+v", out)
	}
}

func TestATokenIsBoundToItsCall(t *testing.T) {
	reg, ctx := newRegistry(t, new(booking).config()), as(t.Context(), "a")
	s := must(reg.Start(ctx, "book", raw(`{"x":1,"y":2}`))).Suspended
	_, err := reg.Resume(as(ctx, "b"), s, three)
	wantError(t, err, "", registry.ErrInvalidToken)
	for _, other := range []*registry.Suspension{
		{Token: "guess", Name: s.Name, Arguments: s.Arguments}, {Token: s.Token, Name: "other", Arguments: s.Arguments},
		{Token: s.Token, Name: s.Name, Arguments: raw(`{"x":1,"y":3}`)}, {Token: s.Token, Name: s.Name}, nil,
	} {
		_, err := reg.Resume(ctx, other, three)
		wantError(t, err, "", registry.ErrInvalidToken)
	}
	must(reg.Resume(ctx, &registry.Suspension{Token: s.Token, Name: "book", Arguments: raw(`{"y":2.0, "x":1}`)}, three))
}

func TestATokenCannotRunAnOperationTwice(t *testing.T) {
	src := newSource(tool("s", "t", ""))
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().Confirm()})
	s := must(reg.Start(t.Context(), "s__t", nil)).Suspended
	var wg sync.WaitGroup
	var resumed atomic.Int32
	for range 16 {
		wg.Go(func() {
			if _, err := reg.Resume(t.Context(), s, yes); err == nil {
				resumed.Add(1)
			}
		})
	}
	wg.Wait()
	if resumed.Load() != 1 || src.sent.Load() != 1 {
		t.Errorf("resumed %d times, ran %d times", resumed.Load(), src.sent.Load())
	}
}

func TestSuspendedCallsAreBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var b booking
		cfg := b.config()
		cfg.ResumeTTL, cfg.MaxSuspended = time.Minute, 1
		reg := newRegistry(t, cfg)
		s := must(reg.Start(t.Context(), "book", nil)).Suspended
		_, err := reg.Start(t.Context(), "book", nil)
		wantError(t, err, "too many", commands.ErrBusy)
		must(reg.Start(as(t.Context(), "other"), "book", nil))

		time.Sleep(time.Until(s.Expires))
		synctest.Wait()
		_, err = reg.Resume(t.Context(), s, three)
		wantError(t, err, "", registry.ErrInvalidToken)

		s = must(reg.Start(t.Context(), "book", nil)).Suspended
		reg.Close()
		_, err = reg.Resume(t.Context(), s, three)
		wantError(t, err, "", registry.ErrInvalidToken)
		_, err = reg.Start(t.Context(), "book", nil)
		wantError(t, err, "registry is closed", commands.ErrClosed, commands.ErrNotSent)
		if b.cancelled.Load() != 4 || b.booked.Load() != 0 {
			t.Errorf("%d cancelled, %d booked", b.cancelled.Load(), b.booked.Load())
		}
	})
}

func TestQuestionsAndStartedCallsEnd(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		cfg, slow := new(booking).config(), echo("slow")
		slow.Handler = func(ctx context.Context, _ registry.Request) (*commands.Result, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		cfg.Operations = append(cfg.Operations, slow)
		reg, start := newRegistry(t, cfg), time.Now()
		_, err := reg.Invoke(t.Context(), "book", nil, commands.OnElicitation(func(*commands.Elicitation) {}))
		wantError(t, err, "no form")
		if time.Since(start) != 10*time.Minute {
			t.Errorf("waited %v", time.Since(start))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = reg.Start(ctx, "slow", nil)
		wantError(t, err, "", context.DeadlineExceeded)
	})
}

func TestARightLostWhileSuspendedStopsTheCall(t *testing.T) {
	for _, lost := range []registry.Action{registry.Discover, registry.Execute} {
		var revoked atomic.Bool
		src := newSource(tool("s", "t", ""))
		meta := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().And(func(_ context.Context, req registry.Request) error {
			if revoked.Load() && req.Action == lost {
				return errors.New("revoked")
			}
			return nil
		}).Confirm()}).Meta()
		s := must(meta.Start(t.Context(), registry.CallTool, raw(`{"name":"s__t"}`))).Suspended
		revoked.Store(true)
		if _, err := meta.Resume(t.Context(), s, yes); err == nil || src.sent.Load() != 0 {
			t.Errorf("having lost %v: got %v, ran %d times", lost, err, src.sent.Load())
		}
	}
}

func TestAHiddenCallStaysCancelledWhenTheRightReturns(t *testing.T) {
	var hidden atomic.Bool
	cfg := new(booking).config()
	cfg.Policy = cfg.Policy.And(func(context.Context, registry.Request) error {
		if hidden.Load() {
			return errors.New("revoked")
		}
		return nil
	})
	reg := newRegistry(t, cfg)
	s := must(reg.Start(t.Context(), "book", nil)).Suspended
	for _, hide := range []bool{true, false} {
		hidden.Store(hide)
		_, err := reg.Resume(t.Context(), s, three)
		wantError(t, err, "", registry.ErrInvalidToken)
	}
}

func TestASuspendedCallKeepsItsOwnArguments(t *testing.T) {
	reg := newRegistry(t, new(booking).config())
	args := raw(`{"x":1}`)
	s := must(reg.Start(t.Context(), "book", args)).Suspended
	copy(args, `{"x":2}`)
	copy(s.Arguments, `{"x":2}`)
	_, err := reg.Resume(t.Context(), s, three)
	wantError(t, err, "", registry.ErrInvalidToken)
	s.Arguments = raw(`{"x":1}`)
	must(reg.Resume(t.Context(), s, three))
}

func TestLogMessagesGoToWhoeverWaits(t *testing.T) {
	op := echo("log")
	op.Handler = func(ctx context.Context, req registry.Request) (*commands.Result, error) {
		log := commands.NewCallTool(ctx, "", nil, req.Options()...).Options.OnLog
		log(commands.LogMessage{Level: "info"})
		_, err := req.Ask(ctx, commands.Question{Message: "Go on?"})
		log(commands.LogMessage{Level: "error"})
		return nil, err
	}
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{op}})
	var first, second string
	s := must(reg.Start(t.Context(), "log", nil, commands.OnLog(func(m commands.LogMessage) { first += m.Level }))).Suspended
	must(reg.Resume(t.Context(), s, yes, commands.OnLog(func(m commands.LogMessage) { second += m.Level })))
	if first != "info" || second != "error" {
		t.Errorf("Start got %q, and Resume %q", first, second)
	}
}

func TestATokenLastsNoLongerThanAQuestion(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		cfg := new(booking).config()
		cfg.ResumeTTL = time.Hour
		s := must(newRegistry(t, cfg).Start(t.Context(), "book", nil)).Suspended
		if left := time.Until(s.Expires); left != 10*time.Minute {
			t.Errorf("it expires in %v", left)
		}
	})
}
