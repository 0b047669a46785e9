package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// spawnFaulty returns a runtime whose server "s" fails as a test plans, and the function that ends both.
func spawnFaulty(t *testing.T, http2, legacy bool) (*supervisor.Runtime, *testserver.Faulty, func()) {
	s := script(t, testserver.RefusesListen)
	s.Legacy = legacy
	faulty := &testserver.Faulty{HTTP: &testserver.HTTP{Script: s, JSON: true}}
	server := faulty.Start(http2)
	// With this header, net/http would repeat a POST whose connection closes.
	entry := config.Server{Name: "s", URL: server.URL, Headers: map[string]string{"X-Idempotency-Key": "1"}}
	entry.Restart.MinDelay, entry.Restart.MaxDelay = time.Millisecond, 5*time.Millisecond
	rt := spawn(t, supervisor.MCP().WithServers(entry).WithHTTPClient(server.Client()))
	return rt, faulty, func() {
		rt.Close()
		server.Close()
	}
}

func runsOf(server *testserver.Faulty, key string) int {
	return len(slices.DeleteFunc(server.Noted("write "), func(noted string) bool { return noted != key }))
}

var (
	lacksScope = http.Header{"Www-Authenticate": {`Bearer error="insufficient_scope"`}}
	retryNow   = http.Header{"Retry-After": {"0"}}
	sameURL    = http.Header{"Location": {"/"}}
)

// drawFault draws any fault that an honest server can have. It can break or give
// any status at any time, but for the few answers that promise that no tool ran.
func drawFault(t *rapid.T) testserver.Fault {
	var f testserver.Fault
	breaks := []testserver.Break{
		testserver.CloseConnection, testserver.ResetConnection, testserver.ProtocolError, testserver.InternalError, testserver.GoAwayAfter,
	}
	switch rapid.SampledFrom([]string{"status", "status", "status", "break", "break in the response", "refusal", "forget"}).Draw(t, "kind") {
	case "forget":
		return testserver.Fault{ForgetSession: true}
	case "refusal":
		return testserver.Fault{Break: rapid.SampledFrom([]testserver.Break{testserver.RefusedStream, testserver.GoAwayBefore}).Draw(t, "break")}
	case "break":
		return testserver.Fault{AfterRun: rapid.Bool().Draw(t, "after"), Break: rapid.SampledFrom(breaks).Draw(t, "break")}
	case "break in the response":
		f.Break, f.Body = rapid.SampledFrom(breaks).Draw(t, "break"), testserver.BrokenBody
	default:
		f.Body = rapid.SampledFrom([]testserver.Body{testserver.NoBody, testserver.TextBody, testserver.NullError, testserver.OwnError}).Draw(t, "body")
	}
	common := rapid.SampledFrom([]int{200, 301, 302, 303, 307, 308, 400, 401, 403, 404, 408, 413, 422, 429, 500, 502, 503})
	f.Status = rapid.OneOf(common, rapid.IntRange(200, 599)).Draw(t, "status")
	f.Header = rapid.SampledFrom([]http.Header{nil, lacksScope, retryNow, sameURL}).Draw(t, "header")
	if f.Status == http.StatusAccepted { // it promises a reply that would never come
		f.Status = http.StatusOK
	}
	promisesNoRun := slices.Contains([]int{307, 308, 401, 429}, f.Status) || (f.Status == 403 && f.Header.Get("Www-Authenticate") != "")
	if !promisesNoRun || f.Body == testserver.OwnError || f.Body == testserver.BrokenBody {
		f.AfterRun = rapid.Bool().Draw(t, "after")
	}
	return f
}

// TestGuaranteeAtMostOnceOverHTTP sends calls side by side, so that they also meet each other's faults.
func TestGuaranteeAtMostOnceOverHTTP(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(outer *testing.T) {
			rapid.Check(outer, func(t *rapid.T) {
				rt, server, stop := spawnFaulty(outer, http2, rapid.Bool().Draw(t, "legacy"))
				defer stop()
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				defer cancel()

				plans := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawFault), 0, 3), 1, 4).Filter(keepsItsPromises).Draw(t, "plans")
				var calls []*commands.CallTool
				for key, plan := range plans {
					server.Plan(fmt.Sprint(key), plan...)
					calls = append(calls, startCall(ctx, rt, "s__write", args(`{"key":"%d"}`, key)))
				}
				outcomes := make([]error, len(calls))
				for key, call := range calls {
					_, outcomes[key] = call.Wait()
				}
				stop() // a sending that was called "not sent" might still be on its way
				for key, err := range outcomes {
					runs := runsOf(server, fmt.Sprint(key))
					if runs > 1 || (runs == 1 && errors.Is(err, commands.ErrNotSent)) || (runs == 0 && err == nil) || ctx.Err() != nil {
						t.Fatalf("call %d ran %d times, and gave %v", key, runs, err)
					}
					if err != nil {
						wantFailure(outer, err)
					}
				}
			})
		})
	}
}

// keepsItsPromises rules out a server that loses its sessions and also answers
// a call that did run with what it says for a lost session.
func keepsItsPromises(plans [][]testserver.Fault) bool {
	all := slices.Concat(plans...)
	forgets := func(f testserver.Fault) bool { return f.ForgetSession }
	misleads := func(f testserver.Fault) bool { return f.AfterRun && f.Status == http.StatusNotFound }
	return !slices.ContainsFunc(all, forgets) || !slices.ContainsFunc(all, misleads)
}

func TestCallThatWasTurnedAwayIsSentAgain(t *testing.T) {
	for name, fault := range map[string]testserver.Fault{
		"REFUSED_STREAM":    {Break: testserver.RefusedStream},
		"GOAWAY":            {Break: testserver.GoAwayBefore},
		"bare 429":          {Status: http.StatusTooManyRequests, Header: retryNow, Body: testserver.NullError},
		"307":               {Status: http.StatusTemporaryRedirect, Header: sameURL},
		"forgotten session": {ForgetSession: true},
	} {
		t.Run(name, func(t *testing.T) {
			rt, server, stop := spawnFaulty(t, true, true)
			defer stop()
			server.Plan("k", fault, fault)
			if mustCall(t, rt, "s__write", args(`{"key":"k"}`)); runsOf(server, "k") != 1 {
				t.Errorf("it ran %d times", runsOf(server, "k"))
			}
		})
	}
}

func TestBodyWithTheCallsIDIsItsReply(t *testing.T) {
	rt, server, stop := spawnFaulty(t, false, true)
	defer stop()
	for _, status := range []int{400, 401, 403, 404, 429, 503} {
		key := fmt.Sprint(status)
		server.Plan(key, testserver.Fault{AfterRun: true, Status: status, Header: retryNow, Body: testserver.OwnError})
		_, err := rt.Call(t.Context(), "s__write", args(`{"key":%q}`, key))
		if own, ok := errors.AsType[*commands.ServerError](err); !ok || own.Message != "staged" || runsOf(server, key) != 1 {
			t.Errorf("%d: %d runs gave %v", status, runsOf(server, key), err)
		}
	}
}

func TestCallThatMeetsARefusedTunnelWaitsForTheNextConnection(t *testing.T) {
	faulty := &testserver.Faulty{HTTP: &testserver.HTTP{Script: script(t, testserver.RefusesListen), JSON: true}}
	server := faulty.Start(true)
	defer server.Close()
	var refuse atomic.Bool
	refusing, _ := url.Parse(serveHTTP(t, answerStatus(http.StatusBadGateway)).URL)
	network := server.Client().Transport.(*http.Transport)
	network.DisableKeepAlives = true
	network.Proxy = func(*http.Request) (*url.URL, error) {
		if refuse.Load() {
			return refusing, nil
		}
		return nil, nil
	}
	rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", URL: server.URL}).WithHTTPClient(server.Client()))
	defer rt.Close()

	refuse.Store(true)
	call := startCall(t.Context(), rt, "s__write", args(`{"key":"k"}`))
	waitState(t, rt, "s", commands.Restarting)
	refuse.Store(false)
	if _, err := call.Wait(); err != nil || runsOf(faulty, "k") != 1 {
		t.Errorf("%d runs gave %v", runsOf(faulty, "k"), err)
	}
}

func TestSessionThatExpiresAsSuccessIsRenewed(t *testing.T) {
	h := &testserver.HTTP{Script: legacyScript(t)}
	var expired atomic.Bool
	rt := spawnHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") == "" {
			expired.Store(false)
		}
		if !expired.Load() || r.Method != http.MethodPost {
			h.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, rest, _ := strings.Cut(string(body), `"id":`)
		id, _, _ := strings.Cut(rest, ",")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":"invalid or expired session"}}`, id)
	}))

	// An error of the tool's own costs no session.
	_, err := rt.Call(t.Context(), "s__refuse", args(`{"code":-32000,"text":"no"}`))
	eventually(t, "the server was probed", func() bool { return len(h.Noted("ping")) > 0 })
	if wantFailure(t, err); len(h.Noted("initialize")) != 1 {
		t.Errorf("the server saw %v", h.Noted(""))
	}

	expired.Store(true)
	_, err = rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err)
	eventually(t, "there is a new handshake", func() bool { return len(h.Noted("initialize")) == 2 })
	mustEcho(t, rt, "s")
}
