package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// onEachWire runs a test with the scripted server behind each transport that has bytes.
func onEachWire(t *testing.T, modes []testserver.Mode, test func(*testing.T, config.Server)) {
	t.Run("stdio", func(t *testing.T) { test(t, testserver.Entry("s", script(t, modes...))) })
	for name, h := range map[string]*testserver.HTTP{
		"http legacy stream": {Script: legacyScript(t, modes...)},
		"http modern stream": {Script: script(t, modes...)},
		"http json":          {Script: script(t, modes...), JSON: true},
		"sse":                {Script: legacyScript(t, modes...), SSE: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, config.Server{Name: "s", URL: serveHTTP(t, h).URL}) })
	}
}

// rawResult has the scripted server send result as it is.
func rawResult(t *testing.T, rt *supervisor.Runtime, result string) (*commands.Result, error) {
	quoted, _ := json.Marshal(result)
	return rt.Call(t.Context(), "s__raw", args(`{"text":%s}`, quoted))
}

func TestNoiseOnStdoutIsLoggedAndHarmless(t *testing.T) {
	inBothEras(t, []testserver.Mode{testserver.Noise}, func(t *testing.T, s testserver.Script) {
		core, logs := observer.New(zap.InfoLevel)
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).WithLogger(zap.New(core)))
		mustEcho(t, rt, "s")
		rt.Close() // which waits for the log
		for _, want := range []string{"Server v1.0 {ready}", `\x1b[32mINFO\x1b[0m listening`, "42", "loading... "} {
			if logs.FilterField(zap.String("text", want)).Len() == 0 {
				t.Errorf("%q was not logged", want)
			}
		}
	})
}

func TestSloppyFramingIsUnderstood(t *testing.T) {
	for _, mode := range []testserver.Mode{
		testserver.ByteAtATime, testserver.Indented, testserver.LogsInput, testserver.StringIDs,
		testserver.StrayIDs, testserver.IDLast, testserver.Batches, testserver.NoVersionTag,
	} {
		t.Run(string(mode), func(t *testing.T) {
			inBothEras(t, []testserver.Mode{mode}, func(t *testing.T, s testserver.Script) {
				rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).OnElicitation((*commands.Elicitation).Decline))
				for range 3 {
					mustEcho(t, rt, "s")
					if got := mustCall(t, rt, "s__ask", nil); !strings.Contains(got, `"decline"`) {
						t.Errorf("ask = %s", got)
					}
				}
				if status := statusOf(t, rt, "s"); status.Restarts != 0 {
					t.Errorf("status = %+v", status)
				}
			})
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStderrFloodTakesBoundedMemory(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("s", script(t, testserver.StderrFlood)))
	before := liveHeap()
	mustEcho(t, rt, "s")
	// The heap is the whole process's, and the flood may still be being read. What is kept would never go.
	eventually(t, "32 MiB of stderr has left under 4 MiB", func() bool { return liveHeap()-before < 4<<20 })
	if lines := len(statusOf(t, rt, "s").Stderr); lines != 20 {
		t.Errorf("the status has %d lines", lines)
	}
}

func TestLargeResultArrivesWhole(t *testing.T) {
	onEachWire(t, nil, func(t *testing.T, entry config.Server) {
		if got := mustCall(t, spawnServers(t, entry), "s__big", args(`{"bytes":%d}`, 20<<20)); len(got) != 20<<20 {
			t.Errorf("got %d bytes", len(got))
		}
	})
}

func TestOversizedMessageFailsOnlyItsCall(t *testing.T) {
	for name, modes := range map[string][]testserver.Mode{"id first": nil, "id last": {testserver.IDLast}} {
		t.Run(name, func(t *testing.T) {
			onEachWire(t, modes, func(t *testing.T, entry config.Server) {
				entry.Limits.MessageBytes = 100_000
				rt := spawnServers(t, entry)
				bystander := startCall(t.Context(), rt, "s__sleep", args(`{"ms":100}`))
				for _, size := range []int{100_001, 1 << 20} {
					_, err := rt.Call(t.Context(), "s__big", args(`{"bytes":%d}`, size))
					wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTooLarge)
				}
				_, err := rt.Call(t.Context(), "s__echo", args(`{"text":"%s"}`, strings.Repeat("x", 100_000)))
				wantFailure(t, err, commands.ErrNotSent, commands.ErrTooLarge)

				mustCall(t, rt, "s__big", args(`{"bytes":99000}`))
				if _, err := bystander.Wait(); err != nil || statusOf(t, rt, "s").Restarts != 0 {
					t.Errorf("bystander: %v; status %+v", err, statusOf(t, rt, "s"))
				}
			})
		})
	}
}

func TestEndlessLineIsRefusedAtTheDefaultLimit(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("s", script(t, testserver.SingleThreaded)))
	_, err := rt.Call(t.Context(), "s__endless", nil)
	wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTooLarge)
	mustEcho(t, rt, "s")
}

func TestServerThatStopsReadingCannotHoldACall(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	entry.Timeouts.Stop = 10 * time.Millisecond
	rt := spawnServers(t, entry)
	mustCall(t, rt, "s__deafen", nil)
	large := args(`{"text":"%s"}`, strings.Repeat("x", 5<<20))
	for range 2 { // the first blocks the pipe, and the second waits behind it
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		_, err := rt.Call(ctx, "s__echo", large)
		cancel()
		wantFailure(t, err, context.DeadlineExceeded)
	}
}

func TestArgumentsAreSentAsOneObjectOrRefused(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("s", script(t)))
	for given, want := range map[string]string{"": "{}", "null": "{}", "{\r\n \"a\": \"\\n\"\n}\n": `{   "a": "\n" }`} {
		if got := mustCall(t, rt, "s__arguments", json.RawMessage(given)); got != want {
			t.Errorf("%q arrived as %q", given, got)
		}
	}
	for _, bad := range []string{"[1]", `{"a":`, `{},"name":"crash"`, strings.Repeat(`{"a":`, 1<<20)} {
		_, err := rt.Call(t.Context(), "s__arguments", json.RawMessage(bad))
		wantFailure(t, err, commands.ErrNotSent, commands.ErrInvalidArguments)
	}
}

func TestLargeIntegersStayExact(t *testing.T) {
	const n = "9007199254740993"
	onEachWire(t, nil, func(t *testing.T, entry config.Server) {
		rt := spawnServers(t, entry)
		if got := mustCall(t, rt, "s__arguments", args(`{"n":`+n+`}`)); got != `{"n":`+n+`}` {
			t.Errorf("arguments came back as %s", got)
		}
		got := mustCall(t, rt, "s__ask", nil, commands.OnElicitation(func(e *commands.Elicitation) {
			if string(e.Schema) != testserver.Form {
				t.Errorf("schema = %s", e.Schema)
			}
			_ = e.Accept(map[string]string{"name": "ab"})
		}))
		if got != `{"action":"accept","content":{"id":`+n+`,"name":"ab"}}` {
			t.Errorf("the server got %s", got)
		}
	})
	s := script(t)
	const schema = `{"type":"object", "properties":{"z":{"maximum":` + n + `},"a":{}}}`
	s.Tools = []string{`{"name":"exact","inputSchema":` + schema + `}`}
	if tool, _ := spawnServers(t, testserver.Entry("s", s)).Tool("s__exact"); string(tool.InputSchema) != schema {
		t.Errorf("schema = %s", tool.InputSchema)
	}
}

func TestUnusualResultsAreDeliveredWhole(t *testing.T) {
	onEachWire(t, nil, func(t *testing.T, entry config.Server) {
		rt := spawnServers(t, entry)
		for result, text := range map[string]string{
			`{"structuredContent":{"b":1.0,"a":2}}`:                                    `{"b":1.0,"a":2}`,
			`{"content":[{"type":"resource_link","uri":"a://b","name":"n"}]}`:          "",
			`{"content":[{"type":"hologram","text":7},{"type":"text","text":"kept"}]}`: "kept",
			`{"content":[{"type":"text","text":"a~b"}], "future":[1e400]}`:             "a\uFFFDb",
			`{"content":"bare"}`: "bare",
		} {
			res, err := rawResult(t, rt, result)
			if err != nil || string(res.Raw) != strings.ReplaceAll(result, "~", "\xff") || res.Text() != text {
				t.Errorf("%s came as %+v, %v", result, res, err)
			}
		}
	})
}

func TestMalformedReplyFailsItsCallAtOnce(t *testing.T) {
	onEachWire(t, nil, func(t *testing.T, entry config.Server) {
		rt := spawnServers(t, entry)
		for _, broken := range []string{`{"score":NaN,"runs":[{"id":"a1","result":{"content":[]}}]}`, strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)} {
			_, err := rawResult(t, rt, broken)
			wantFailure(t, err, commands.ErrOutcomeUnknown)
		}
		mustEcho(t, rt, "s")
	})
}

func TestServersOwnErrorsAreItsOwn(t *testing.T) {
	onEachWire(t, nil, func(t *testing.T, entry config.Server) {
		rt := spawnServers(t, entry)
		for _, code := range []int64{-32004, -32005, -32603, 0} { // go-sdk uses the first two for its transports
			_, err := rt.Call(t.Context(), "s__refuse", args(`{"code":%d,"text":"no\u001b[2J"}`, code))
			wantFailure(t, err)
			if own, ok := errors.AsType[*commands.ServerError](err); !ok || own.Code != code || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("code %d came as %q", code, err)
			}
		}
		if res, err := rt.Call(t.Context(), "s__fail", nil); err != nil || !res.IsError {
			t.Errorf("fail = %+v, %v", res, err)
		}
	})
}
