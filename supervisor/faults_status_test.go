package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// HTTP statuses that can be taken for something else.

// answerError gives a request a JSON-RPC error of its own, under an HTTP status.
func answerError(status, code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ ID json.RawMessage }
		_ = json.NewDecoder(r.Body).Decode(&request)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"no"}}`, request.ID, code)
	}
}

func TestToolsOwnErrorIsNoForgottenSession(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		h := &testserver.HTTP{Script: legacyScript(t)}
		rt := spawnHTTP(t, intercept(h, "tools/call", answerError(status, -32002)))
		_, err := rt.Call(t.Context(), "s__write", nil)
		if _, own := errors.AsType[*commands.ServerError](err); !own || len(h.Noted("initialize")) != 1 {
			t.Errorf("%d gave %v after %d handshakes", status, err, len(h.Noted("initialize")))
		}
	}
}

func TestLastingGatewayErrorOnTheProbeMeansLegacy(t *testing.T) {
	rt := spawnHTTP(t, intercept(&testserver.HTTP{Script: legacyScript(t)}, "server/discover", answerStatus(http.StatusBadGateway)))
	if status := statusOf(t, rt, "s"); status.State != commands.Connected {
		t.Errorf("status = %+v", status)
	}
}

func TestServerRedeployedInAnotherEraIsMetAgain(t *testing.T) {
	var redeployed atomic.Bool
	h := &testserver.HTTP{Script: script(t)}
	rt := spawnHTTP(t, intercept(h, modern, func(w http.ResponseWriter, r *http.Request) {
		if redeployed.Load() {
			answerError(http.StatusBadRequest, -32022)(w, r)
		} else {
			h.ServeHTTP(w, r)
		}
	}))
	redeployed.Store(true)
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err)
	if mustEcho(t, rt, "s"); statusOf(t, rt, "s").Protocol != legacy {
		t.Errorf("status = %+v", statusOf(t, rt, "s"))
	}
}

func TestAnswerGoesOutThoughTheConnectionWasReplaced(t *testing.T) {
	rt := spawnHTTP(t, intercept(&testserver.HTTP{Script: script(t)}, "replace", answerError(http.StatusBadRequest, -32022)))
	questions := rt.Elicitations()
	call := startCall(t.Context(), rt, "s__ask", nil)
	q := receive(t, questions)
	_, err := rt.Call(t.Context(), "s__echo", args(`{"text":"replace"}`))
	wantFailure(t, err)
	mustEcho(t, rt, "s")
	q.Decline()
	wantAnswer(t, call, commands.Declined)
}

func TestWaitingOutRetryAfterIsNoHang(t *testing.T) {
	h := firstOnly(&testserver.HTTP{Script: legacyScript(t)}, "tools/call", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	rt := spawnServers(t, config.Server{Name: "s", URL: serveHTTP(t, h).URL, Timeouts: config.Timeouts{Probe: 3 * time.Second}})
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrOutcomeUnknown)
	time.Sleep(1500 * time.Millisecond) // past the verdict, with no call to excuse the silence
	if mustEcho(t, rt, "s"); statusOf(t, rt, "s").Restarts != 0 {
		t.Errorf("status = %+v", statusOf(t, rt, "s"))
	}
}

func TestHeaderHookLeavesTokensToOAuth(t *testing.T) {
	h := intercept(&testserver.HTTP{Script: script(t)}, "tools/call", answerStatus(http.StatusUnauthorized))
	rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", URL: serveHTTP(t, h).URL}).
		WithHeaders(func(context.Context, string) (http.Header, error) { return http.Header{"X-Request-Id": {"1"}}, nil }))
	login := commands.NewAuthenticateToken(t.Context(), "s", &oauth2.Token{AccessToken: "no longer good"})
	rt.Commands() <- login
	if _, err := login.Wait(); err != nil {
		t.Fatal(err)
	}
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrNeedsAuth)
	waitState(t, rt, "s", commands.NeedsAuth)
}

func TestShutdownDrainsCallsOfAStaleSession(t *testing.T) {
	h := &testserver.HTTP{Script: legacyScript(t)}
	draining := make(chan struct{})
	rt := spawnHTTP(t, intercept(h, "expires", func(w http.ResponseWriter, _ *http.Request) {
		<-draining
		w.WriteHeader(http.StatusNotFound)
	}))
	slow := startCall(t.Context(), rt, "s__write", args(`{"key":"k","ms":1000}`))
	startCall(t.Context(), rt, "s__echo", args(`{"text":"expires"}`))
	eventually(t, "the slow call has arrived", func() bool { return len(h.Noted("write k")) == 1 })
	time.AfterFunc(100*time.Millisecond, func() { close(draining) })
	if err := rt.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := slow.Wait(); err != nil {
		t.Error(err)
	}
}
