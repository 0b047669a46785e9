package supervisor_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// socketlessHost serves POSTs with no socket, so that time can pass under testing/synctest.
type socketlessHost struct {
	testserver.HTTP
	down atomic.Bool
}

func (h *socketlessHost) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	w := httptest.NewRecorder()
	switch {
	case h.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case req.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		h.ServeHTTP(w, req)
	}
	return w.Result(), nil
}

// withLongTask runs a test while a call follows a held task, under the default settings.
func withLongTask(t *testing.T, test func(*testing.T, *socketlessHost, *commands.CallTool)) {
	inBothEras(t, []testserver.Mode{testserver.StoresTasks, testserver.RefusesListen}, func(t *testing.T, s testserver.Script) {
		bubble.Test(t, func(t *testing.T) {
			s.PollInterval = 10 * time.Second
			h := &socketlessHost{HTTP: testserver.HTTP{Script: s, JSON: true}}
			rt := spawn(t, supervisor.MCP().WithHTTPClient(&http.Client{Transport: h}).WithServers(config.Server{Name: "s", URL: "https://jobs.test/mcp"}))
			test(t, h, startCall(t.Context(), rt, "s__job", args(heldJob)))
		})
	})
}

func TestTaskOfTwentyMinutesOutlivesAnOutage(t *testing.T) {
	withLongTask(t, func(t *testing.T, h *socketlessHost, call *commands.CallTool) {
		time.Sleep(10 * time.Minute)
		h.down.Store(true)
		time.Sleep(3 * time.Minute)
		h.Forget()
		h.down.Store(false)
		time.Sleep(7 * time.Minute)
		h.FinishTask("k")
		res, err := call.Wait()
		wantRanOnce(t, h.Script, res, err)
		if polls := len(h.Noted("tasks/get")); polls > 120 {
			t.Errorf("%d polls are more than the server asked for", polls)
		}
	})
}

func TestTaskIsGivenUpWhenItsServerStaysDown(t *testing.T) {
	withLongTask(t, func(t *testing.T, h *socketlessHost, call *commands.CallTool) {
		time.Sleep(time.Minute)
		h.down.Store(true)
		wentDown := time.Now()
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTimeout)
		if waited := time.Since(wentDown); waited < 5*time.Minute || waited > 7*time.Minute {
			t.Errorf("it was given up after %v: %v", waited, err)
		}
	})
}
