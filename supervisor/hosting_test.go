package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// What a host needs whose sessions come from other processes.

func textOf(t *testing.T, v *supervisor.View, tool string) string {
	t.Helper()
	res, err := v.Call(t.Context(), tool, nil)
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return res.Text()
}

func TestSessionsShareAnInstanceOnlyIfTheirEntriesAreEqual(t *testing.T) {
	entry := testserver.Entry("a", script(t))
	entry.Stateless = true
	rt := spawn(t, supervisor.MCP().WithServers(entry).OnDemand())
	pidWith := func(session string, variables ...string) string {
		own := entry
		own.Environ = append([]string{"PATH=" + os.Getenv("PATH")}, variables...)
		if err := rt.Session(session).UseEntries(t.Context(), own); err != nil {
			t.Fatal(err)
		}
		return textOf(t, rt.Session(session), "a__pid")
	}

	first := pidWith("one", "TZ=UTC", "TERM=xterm", "NOT_INHERITED=1")
	if pidWith("two", "TZ=UTC", "TERM=vt52", "NOT_INHERITED=2") != first {
		t.Error("the terminal, or a variable that the child does not get, has kept two sessions apart")
	}
	if pidWith("three", "TZ=Asia/Tokyo") == first {
		t.Error("a session got a process with another's variables")
	}
	if env := textOf(t, rt.Session("three"), "a__env"); !strings.Contains(env, "TZ=Asia/Tokyo") {
		t.Errorf("its process has %s", env)
	}
	want := []commands.Owner{{Session: "one"}, {Session: "two"}}
	if !slices.ContainsFunc(rt.Instances(), func(s commands.Status) bool { return slices.Equal(s.Sessions, want) }) {
		t.Errorf("no instance names its two sessions: %+v", rt.Instances())
	}
}

func TestOnDemandStartsAServerOnceToListItAndThenForACall(t *testing.T) {
	s, cache := script(t), t.TempDir()
	start := func() *supervisor.Runtime {
		return spawn(t, supervisor.MCP().WithServers(testserver.Entry("a", s)).WithCache(cache).OnDemand())
	}
	wantStarts := func(want int) {
		t.Helper()
		if got := len(s.Noted("start ")); got != want {
			t.Fatalf("it was started %d times, want %d", got, want)
		}
	}
	for range 2 {
		rt := start()
		if err := bridged(&rt.View).AwaitListing(t.Context(), "a", patience); err != nil || len(rt.Tools()) == 0 {
			t.Fatalf("it has %d tools: %v", len(rt.Tools()), err)
		}
		rt.Close()
		wantStarts(1)
	}
	textOf(t, &start().View, "a__echo")
	wantStarts(2)
}

func TestASessionIsToldOfStateThatItLostInAnotherRuntime(t *testing.T) {
	start := func() *supervisor.View {
		return spawnServers(t, testserver.Entry("read", script(t)), testserver.Entry("written", script(t))).Session("s")
	}
	before, after := start(), start()
	textOf(t, before, "read__echo")
	textOf(t, before, "written__write")
	if err := after.AssumeLost(t.Context(), before.Written()...); err != nil {
		t.Fatal(err)
	}

	textOf(t, after, "read__write")
	if got := after.Written(); !slices.Equal(got, []string{"read", "written"}) {
		t.Errorf("a third runtime would be told of %v", got)
	}
	if _, err := after.Call(t.Context(), "written__write", nil); !errors.Is(err, commands.ErrStateLost) {
		t.Errorf("the first write gave %v", err)
	}
	textOf(t, after, "written__write")
}

func TestMiddlewareWrapsEveryCallOnceAndInOrder(t *testing.T) {
	adds := func(mark string) supervisor.Middleware {
		return func(next registry.CallFunc) registry.CallFunc {
			return func(ctx context.Context, tool string, given json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
				var in struct{ Text string }
				if json.Unmarshal(given, &in) != nil {
					panic("no arguments")
				}
				return next(ctx, tool, args(`{"text":%q}`, in.Text+mark+commands.OwnerOf(ctx).Session), opts...)
			}
		}
	}
	rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("a", script(t))).Use(adds("1"), adds("2")))
	want := func(res *commands.Result, err error) {
		t.Helper()
		if err != nil || res.Text() != "1s2s" {
			t.Errorf("got %v, %v", res, err)
		}
	}
	if _, err := rt.Call(t.Context(), "a__echo", nil); err == nil {
		t.Error("a panic did not fail its call")
	}
	want(rt.Session("s").Call(t.Context(), "a__echo", args(`{}`)))
	op, _ := rt.Session("s").Operation("a__echo")
	want(op.Call(t.Context(), args(`{}`)))
	byHand := commands.NewCallTool(commands.WithOwner(t.Context(), commands.Owner{Session: "s"}), "a__echo", args(`{}`))
	rt.Commands() <- byHand
	want(byHand.Wait())
}
