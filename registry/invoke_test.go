package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestThePolicyAndTheToolSeeTheSameArguments(t *testing.T) {
	var seen []string
	op := echo("pay")
	op.InputSchema = raw(`{"type":"object","properties":{"to":{"type":"string"},"sum":{"type":"integer"}},"required":["to"]}`)
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{op}, Policy: perUser().And(func(_ context.Context, req registry.Request) error {
		if req.Action == registry.Execute {
			seen = append(seen, string(req.Arguments))
		}
		return nil
	})})
	const want = `{"to":"bank","sum":1000}`
	if got := must(reg.Invoke(t.Context(), "pay", raw(` {"to": "b\u0061nk", "sum": 1.0e3}`))).Text(); got != want {
		t.Errorf("the tool saw %s", got)
	}
	for args, words := range map[string]string{
		`{"to":"a","to":"b"}`: `"to" is given twice`, `{"to":"a","TO":"b"}`: `"TO" must be spelled "to"`,
		`{"to":"a","sum":1e999999999}`: "out of range", `{"to":1}`: "to: got number, want string",
		`null`: "missing property 'to'", `[]`: "must be a JSON object", `{"to":`: "not valid JSON",
	} {
		_, err := reg.Invoke(t.Context(), "pay", raw(args))
		wantError(t, err, words, commands.ErrInvalidArguments, commands.ErrNotSent)
	}
	if !slices.Equal(seen, []string{want}) {
		t.Errorf("the policy saw %q", seen)
	}
}

func TestAHiddenOperationLooksUnknown(t *testing.T) {
	hiding := newRegistry(t, registry.Config{Operations: []registry.Operation{echo("x")}, Policy: perUser().Deny("x")})
	empty := newRegistry(t, registry.Config{})
	for _, try := range []func(*registry.Registry) error{
		func(r *registry.Registry) error { _, err := r.Inspect(t.Context(), "x"); return err },
		func(r *registry.Registry) error { _, err := r.Invoke(t.Context(), "x", nil); return err },
		func(r *registry.Registry) error { _, err := r.Invoke(t.Context(), "x", raw("[")); return err },
		func(r *registry.Registry) error { _, err := r.Start(t.Context(), "x", nil); return err },
	} {
		hidden, unknown := try(hiding), try(empty)
		wantError(t, hidden, "", commands.ErrUnknownTool, commands.ErrNotSent, registry.ErrDenied)
		if hidden.Error() != unknown.Error() || errors.Is(unknown, registry.ErrDenied) {
			t.Errorf("hidden: %v; unknown: %v", hidden, unknown)
		}
	}
	if ops, page := hiding.List(t.Context()), must(hiding.Search(t.Context(), registry.Query{Text: "x"})); len(ops)+len(page.Hits) > 0 {
		t.Errorf("listed %v, found %v", ops, page)
	}
}

func TestInspectionGrantsNothing(t *testing.T) {
	src := newSource(tool("s", "t", ""))
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().And(func(ctx context.Context, req registry.Request) error {
		if req.Action == registry.Execute && userOf(ctx) != "admin" {
			return errors.New("admins only")
		}
		return nil
	})})
	must(reg.Inspect(t.Context(), "s__t"))
	_, err := reg.Invoke(t.Context(), "s__t", nil)
	wantError(t, err, "s__t is denied: admins only", registry.ErrDenied, commands.ErrNotSent)
	must(reg.Invoke(as(t.Context(), "admin"), "s__t", nil))
	if src.sent.Load() != 1 {
		t.Errorf("sent %d calls", src.sent.Load())
	}
}

func TestReadyPolicies(t *testing.T) {
	read, cleaned := tool("fs", "read", ""), tool("git", "force.push", "")
	read.ReadOnly, cleaned.Name = true, "git__force_push_1a2b"
	src, all := newSource(read, tool("fs", "write", ""), cleaned), registry.AllowRegistered()
	for want, policy := range map[string]registry.Policy{
		"fs__read": all.ReadOnly(), "fs__write": all.Allow("fs__*").Deny("*rea?"), "": all.Allow(), "fs__read fs__write": all.Deny("git__force.push"),
	} {
		if got := hitNames(must(newRegistry(t, registry.Config{Source: sourceOf(src), Policy: policy}).Search(t.Context(), registry.Query{}))); strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestConfirm(t *testing.T) {
	read := tool("s", "read", "")
	read.ReadOnly = true
	src := newSource(read, tool("s", "write", ""))
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().Confirm()})
	accept := commands.OnElicitation(func(q *commands.Elicitation) {
		if q.Message != `Run s__write with {"a":"\u202e"}?` || q.Tool != "s__write" || q.Accept(nil) != nil {
			t.Errorf("asked %+v", q.Question)
		}
	})
	relay := func(answer string) commands.CallOption {
		return bridge.WithRelay(&bridge.Relay{Serve: func(_ context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
			if method != "elicitation/create" || !strings.Contains(string(params), `"requestedSchema":{`) {
				t.Errorf("relayed %s %s", method, params)
			}
			return raw(answer), nil
		}})
	}
	_, err := reg.Invoke(t.Context(), "s__write", nil)
	wantError(t, err, "needs confirmation", registry.ErrDenied, registry.ErrCannotAsk)
	for _, no := range []commands.CallOption{commands.OnElicitation((*commands.Elicitation).Decline), relay(`{"action":"cancel"}`), relay(`{}`)} {
		_, err = reg.Invoke(t.Context(), "s__write", nil, no)
		wantError(t, err, "confirm", registry.ErrDenied)
	}
	if src.sent.Load() != 0 {
		t.Fatal("it ran unconfirmed")
	}
	must(reg.Invoke(t.Context(), "s__read", nil))
	must(reg.Invoke(t.Context(), "s__write", raw(`{"a":"\u202e"}`), accept))
	must(reg.Invoke(t.Context(), "s__write", nil, relay(`{"action":"accept"}`)))
	reg = newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().Confirm(), OnElicitation: func(q *commands.Elicitation) { _ = q.Accept(nil) }})
	must(reg.Invoke(t.Context(), "s__write", nil))
}

func TestRunningIsDecidedOnTheLiveDefinition(t *testing.T) {
	cached := tool("s", "t", "")
	cached.ReadOnly = true
	src := newSource(cached)
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().ReadOnly()})

	src.live["s__t"] = tool("s", "t", "")
	_, err := reg.Invoke(t.Context(), "s__t", nil)
	wantError(t, err, "unknown tool", registry.ErrDenied)

	stricter := cached
	stricter.InputSchema = raw(`{"required":["a"]}`)
	src.live["s__t"] = stricter
	_, err = reg.Invoke(t.Context(), "s__t", nil)
	wantError(t, err, "missing property 'a'")

	mine := errors.New("the caller's own check")
	_, err = reg.Invoke(t.Context(), "s__t", raw(`{"a":1}`), bridge.Admit(func(commands.Tool) error { return mine }))
	wantError(t, err, "", mine)
	must(reg.Invoke(t.Context(), "s__t", raw(`{"a":1}`)))
	if src.sent.Load() != 1 {
		t.Errorf("sent %d calls", src.sent.Load())
	}
}

func TestABrokenSchemaDoesNotCostAServerItsTool(t *testing.T) {
	for _, broken := range []string{`{"type":"text"}`, `{"$ref":"other.json"}`, `{"maximum":1e999999999}`, `{"propertyNames":{"pattern":"(?=a)"}}`, `7`} {
		listed := tool("s", "odd", "")
		listed.InputSchema = raw(broken)
		reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(listed))})
		must(reg.Invoke(t.Context(), "s__odd", raw(`{"a":1}`)))
		wantError(t, must(reg.Inspect(t.Context(), "s__odd")).SchemaError(), "input schema")
		if page := must(reg.Search(t.Context(), registry.Query{Text: "odd"})); len(page.Hits) != 1 {
			t.Errorf("%s: found %v", broken, page)
		}
	}
}

func TestAProxyLeavesArgumentsToTheServer(t *testing.T) {
	listed := tool("s", "t", "")
	listed.InputSchema = raw(`{"type":"object","properties":{"n":{"type":"number"}},"required":["x"]}`)
	var seen string
	policy := registry.AllowRegistered()
	policy.Authorize = func(_ context.Context, req registry.Request) error {
		seen = string(req.Arguments)
		return nil
	}
	cfg := registry.Config{Source: sourceOf(newSource(listed)), Policy: policy}
	hidden.Of(&cfg).SkipToolInput = true
	proxy := newRegistry(t, cfg)

	const asWritten = `{"n": "5", "f": 1.50, "o": null}`
	must(proxy.Invoke(t.Context(), "s__t", raw(asWritten)))
	if seen != asWritten {
		t.Errorf("the tool got %s", seen)
	}
	tooLongWrittenOut := `{"n":[` + strings.Repeat("1e80,", 20000) + `1]}`
	if _, err := proxy.Invoke(t.Context(), "s__t", raw(tooLongWrittenOut)); err != nil {
		t.Errorf("numbers that the proxy need not write out: %v", err)
	}
	for _, ambiguous := range []string{`{"n":1,"n":2}`, `{"s":"\ud800"}`, `[]`} {
		if _, err := proxy.Invoke(t.Context(), "s__t", raw(ambiguous)); !errors.Is(err, commands.ErrInvalidArguments) {
			t.Errorf("%s: got %v", ambiguous, err)
		}
	}
}

func TestResults(t *testing.T) {
	listed := tool("s", "t", "")
	listed.OutputSchema = raw(`{"required":["n"]}`)
	src, own := newSource(listed), echo("own")
	own.OutputSchema = listed.OutputSchema
	own.Handler = func(context.Context, registry.Request) (*commands.Result, error) { return src.result, nil }
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Operations: []registry.Operation{own}})
	proxy := newRegistry(t, registry.Config{Source: sourceOf(src), Operations: []registry.Operation{own}, SkipToolOutput: true})
	for result, want := range map[string]error{
		`{"structuredContent":{"n":1}}`: nil, `{"resultType":"input_required"}`: nil, `{"isError":true}`: registry.ErrFailed,
		`{"structuredContent":{}}`: registry.ErrInvalidOutput, `{"content":[]}`: registry.ErrInvalidOutput,
	} {
		src.result = commands.NewResult(raw(result))
		mismatch := errors.Is(want, registry.ErrInvalidOutput)
		if res, err := reg.Invoke(t.Context(), "s__t", nil); res != src.result || !errors.Is(err, want) {
			t.Errorf("a server's %s: got %v, %v", result, res, err)
		}
		if res, err := proxy.Invoke(t.Context(), "own", nil); (res == nil) != mismatch || !errors.Is(err, want) {
			t.Errorf("the application's %s: got %v, %v", result, res, err)
		}
		if _, err := proxy.Invoke(t.Context(), "s__t", nil); mismatch && err != nil {
			t.Errorf("a proxy checked %s: %v", result, err)
		}
	}
}

func TestHandlerFailures(t *testing.T) {
	diagnosed, panics, failure := echo("diagnosed"), echo("panics"), errors.New("exit 1")
	diagnosed.Handler = func(context.Context, registry.Request) (*commands.Result, error) {
		return registry.TextResult("the log"), failure
	}
	panics.Handler = func(context.Context, registry.Request) (*commands.Result, error) { panic("secret") }
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{diagnosed, panics}})
	if res, err := reg.Invoke(t.Context(), "diagnosed", nil); !errors.Is(err, failure) || res.Text() != "the log" {
		t.Errorf("got %v, %v", res, err)
	}
	_, err := reg.Start(t.Context(), "panics", nil)
	if p, ok := errors.AsType[*registry.PanicError](err); !ok || p.Value != "secret" || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = reg.Invoke(ctx, "panics", nil)
	wantError(t, err, "", context.Canceled, commands.ErrNotSent)
}

func TestSlipsAreMendedBeforeThePolicy(t *testing.T) {
	var seen string
	op := echo("shoot")
	op.InputSchema = raw(`{"type":"object","required":["type"],"properties":{
		"type":{"enum":["png","jpeg"],"default":"png"},"file":{"type":"string"},"width":{"type":"integer","minimum":1}}}`)
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{op}, Policy: perUser().And(func(_ context.Context, req registry.Request) error {
		seen = string(req.Arguments)
		return nil
	})})
	for args, want := range map[string]string{
		`{}`: `{"type":"png"}`,
		`{"width":"5","file":null,"type":"jpeg"}`: `{"width":5,"type":"jpeg"}`,
		`{"file":"5","type":"jpeg"}`:              `{"file":"5","type":"jpeg"}`,
	} {
		res, err := reg.Invoke(t.Context(), "shoot", raw(args))
		if err != nil || res.Text() != want || seen != want {
			t.Errorf("%s: the policy saw %s; got %v, %v", args, seen, res, err)
		}
	}
	for args, words := range map[string]string{`{"width":"0"}`: "want at least 1", `{"TYPE":"jpeg"}`: "must be spelled"} {
		_, err := reg.Invoke(t.Context(), "shoot", raw(args))
		wantError(t, err, words, commands.ErrInvalidArguments)
	}
}

func TestToolsOfAnAppsPageAreHiddenFromModels(t *testing.T) {
	visibleTo := func(name, audience string) commands.Tool {
		listed := tool("s", name, "Refresh the view.")
		listed.Raw = raw(`{"_meta":{"ui":{"visibility": [` + audience + `]}}}`)
		return listed
	}
	src := newSource(visibleTo("page", `"app"`), visibleTo("nobody", ""), visibleTo("both", `"app","model"`))
	plain, host := newRegistry(t, registry.Config{Source: sourceOf(src)}), newRegistry(t, registry.Config{Source: sourceOf(src), AppTools: true})

	if ops := plain.List(t.Context()); len(ops) != 1 || ops[0].Name != "s__both" {
		t.Errorf("listed %v", ops)
	}
	_, err := plain.Invoke(t.Context(), "s__page", nil)
	wantError(t, err, "unknown tool", registry.ErrDenied)
	for _, reg := range []*registry.Registry{plain, host} {
		if found := hitNames(must(reg.Search(t.Context(), registry.Query{Text: "refresh"}))); !slices.Equal(found, []string{"s__both"}) {
			t.Errorf("found %q", found)
		}
		for _, meta := range []string{registry.InspectTool, registry.CallTool} {
			_, err := reg.Meta().Invoke(t.Context(), meta, raw(`{"name":"s__page"}`))
			wantError(t, err, "unknown tool")
		}
	}
	src.live["s__both"] = visibleTo("both", `"app"`)
	_, err = plain.Invoke(t.Context(), "s__both", nil)
	wantError(t, err, "unknown tool", registry.ErrDenied)
	if src.sent.Load() != 0 {
		t.Fatal("a model's call ran")
	}

	proxy := newRegistry(t, registry.Config{Source: sourceOf(src), AppTools: true})
	for _, reg := range []*registry.Registry{host, proxy} {
		if _, err := reg.Invoke(t.Context(), "s__page", nil); err != nil || len(reg.List(t.Context())) != 3 {
			t.Errorf("for the page's host: %v, and %v", err, reg.List(t.Context()))
		}
	}
}

func TestAHandlerIsNotRerunForAChangeInAToolThatItCalls(t *testing.T) {
	src := newSource(tool("s", "t", "The live definition."))
	inner := registry.FromTool(tool("s", "t", "The cached one."), src.Call)
	runs, outer := 0, echo("outer")
	outer.Handler = func(ctx context.Context, req registry.Request) (*commands.Result, error) {
		runs++
		req.Operation = &inner
		return inner.Handler(ctx, req)
	}
	_, err := newRegistry(t, registry.Config{Operations: []registry.Operation{outer}}).Invoke(t.Context(), "outer", nil)
	wantError(t, err, "definition has changed")
	if runs != 1 || src.sent.Load() != 0 {
		t.Errorf("ran %d times, and sent %d calls", runs, src.sent.Load())
	}
}

// lazySource has one server, which lists s__t once it is awaited.
type lazySource struct{ *source }

func (lazySource) ListLazy(context.Context) {}

func (lazySource) Guess(name string) []commands.Tool {
	return []commands.Tool{{Name: name, Server: "s"}}
}

func (s lazySource) Await(_ context.Context, server string) error {
	s.set(server, tool(server, "t", ""))
	return nil
}

func TestAHiddenNameStartsNoServer(t *testing.T) {
	src := lazySource{newSource()}
	_, err := newRegistry(t, registry.Config{Source: sourceOf(src), Policy: perUser().Deny("s__*")}).Invoke(t.Context(), "s__t", nil)
	wantError(t, err, "", commands.ErrUnknownTool)
	if len(src.Tools()) > 0 {
		t.Error("the server was started")
	}
	must(newRegistry(t, registry.Config{Source: sourceOf(src)}).Invoke(t.Context(), "s__t", nil))
}
