package supervisor_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func serveHTTP(t testing.TB, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

// intercept gives fault the requests whose body holds marker, or whose method it is.
func intercept(next http.Handler, marker string, fault http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if r.Method == marker || bytes.Contains(body, []byte(marker)) {
			fault(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// firstOnly is intercept for the first such request.
func firstOnly(next http.Handler, marker string, fault http.HandlerFunc) http.Handler {
	var used atomic.Bool
	return intercept(next, marker, func(w http.ResponseWriter, r *http.Request) {
		if used.Swap(true) {
			next.ServeHTTP(w, r)
		} else {
			fault(w, r)
		}
	})
}

func answerStatus(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func spawnHTTP(t *testing.T, h http.Handler) *supervisor.Runtime {
	return spawnServers(t, config.Server{Name: "s", URL: serveHTTP(t, h).URL})
}

func TestForgottenSessionIsRenewedOnce(t *testing.T) {
	for _, code := range []int{http.StatusNotFound, http.StatusBadRequest} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			h := &testserver.HTTP{Script: legacyScript(t), Expired: code}
			rt := spawnHTTP(t, h)
			h.Forget()
			var calls []*commands.CallTool
			for i := range 20 {
				calls = append(calls, startCall(t.Context(), rt, "s__write", args(`{"key":"%d"}`, i)))
			}
			for _, call := range calls {
				if _, err := call.Wait(); err != nil {
					t.Error(err)
				}
			}
			writes := h.Noted("write ")
			slices.Sort(writes)
			if shakes := len(h.Noted("initialize")); shakes != 2 || len(writes) != 20 || len(slices.Compact(writes)) != 20 {
				t.Errorf("%d handshakes in all, and writes %v", shakes, writes)
			}
		})
	}
}

func TestServerThatGoesAwayIsShownAndReconnected(t *testing.T) {
	for name, h := range map[string]*testserver.HTTP{
		"legacy": {Script: legacyScript(t)}, "modern": {Script: script(t)}, "sse": {Script: legacyScript(t), SSE: true},
	} {
		t.Run(name, func(t *testing.T) {
			listen := func(address string) (*http.Server, string) {
				l, err := net.Listen("tcp", address)
				if err != nil {
					t.Fatal(err)
				}
				server := &http.Server{Handler: h}
				go server.Serve(l) //nolint:errcheck // it ends with Close
				t.Cleanup(func() { server.Close() })
				return server, l.Addr().String()
			}
			server, address := listen("127.0.0.1:0")
			rt := spawnServers(t, config.Server{Name: "s", URL: "http://" + address})
			mustEcho(t, rt, "s")

			server.Close()
			h.Forget()
			waitStatus(t, rt, "s", func(s commands.Status) bool {
				return s.State == commands.Restarting && strings.Contains(fmt.Sprint(s.Cause), "refused")
			})
			waiting := startCall(t.Context(), rt, "s__echo", nil)
			listen(address)
			if _, err := waiting.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestHTTPFaultFailsOnlyItsCall(t *testing.T) {
	stream := func(w http.ResponseWriter, events string) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, events)
		_ = http.NewResponseController(w).Flush()
	}
	for name, c := range map[string]struct {
		fault http.HandlerFunc
		want  []error
	}{
		"cut connection": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, []error{commands.ErrOutcomeUnknown}},
		"cut stream": {func(w http.ResponseWriter, _ *http.Request) {
			stream(w, `data: {"jsonrpc":"2.0","id"`)
			panic(http.ErrAbortHandler)
		}, []error{commands.ErrOutcomeUnknown}},
		"ended stream":       {func(w http.ResponseWriter, _ *http.Request) { stream(w, ": bye\n\n") }, []error{commands.ErrOutcomeUnknown}},
		"stream not resumed": {func(w http.ResponseWriter, _ *http.Request) { stream(w, "id: 1\ndata:\n\n") }, []error{commands.ErrOutcomeUnknown}},
		"502":                {answerStatus(http.StatusBadGateway), []error{commands.ErrOutcomeUnknown}},
		"429":                {answerStatus(http.StatusTooManyRequests), []error{commands.ErrNotSent, commands.ErrBusy}},
		"400":                {answerStatus(http.StatusBadRequest), []error{commands.ErrOutcomeUnknown}},
		"403":                {answerStatus(http.StatusForbidden), []error{commands.ErrOutcomeUnknown}},
		"413":                {answerStatus(http.StatusRequestEntityTooLarge), []error{commands.ErrOutcomeUnknown, commands.ErrTooLarge}},
		"HTML page": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html>Please sign in</html>")
		}, []error{commands.ErrOutcomeUnknown}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
				var faults atomic.Int32
				var h http.Handler = &testserver.HTTP{Script: s}
				h = intercept(h, http.MethodGet, answerStatus(http.StatusMethodNotAllowed))
				rt := spawnHTTP(t, intercept(h, "doomed", func(w http.ResponseWriter, r *http.Request) {
					faults.Add(1)
					c.fault(w, r)
				}))
				bystander := startCall(t.Context(), rt, "s__sleep", args(`{"ms":50}`))
				_, err := rt.Call(t.Context(), "s__write", args(`{"key":"doomed"}`))
				wantFailure(t, err, c.want...)
				mustEcho(t, rt, "s")
				if _, err := bystander.Wait(); err != nil || faults.Load() != 1 || statusOf(t, rt, "s").Restarts != 0 {
					t.Errorf("bystander: %v; sent %d times; status %+v", err, faults.Load(), statusOf(t, rt, "s"))
				}
			})
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	var refused atomic.Pointer[time.Time]
	h := &testserver.HTTP{Script: script(t)}
	checked := intercept(h, "tools/call", func(w http.ResponseWriter, r *http.Request) {
		if since := time.Since(*refused.Load()); since < time.Second {
			t.Errorf("a request came %v after Retry-After: 1", since)
		}
		h.ServeHTTP(w, r)
	})
	rt := spawnHTTP(t, firstOnly(checked, "tools/call", func(w http.ResponseWriter, _ *http.Request) {
		refused.Store(new(time.Now()))
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	mustEcho(t, rt, "s")

	rt = spawnHTTP(t, intercept(h, http.MethodPost, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent)
	if status := statusOf(t, rt, "s"); time.Until(status.NextAttempt) < 500*time.Second || status.Restarts != 0 {
		t.Errorf("status = %+v", status)
	}
}

func TestPassingFaultOnTheProbeDoesNotDowngrade(t *testing.T) {
	rt := spawnHTTP(t, firstOnly(&testserver.HTTP{Script: script(t)}, "server/discover", answerStatus(http.StatusServiceUnavailable)))
	if status := waitState(t, rt, "s", commands.Connected); status.Protocol != modern {
		t.Errorf("protocol = %s", status.Protocol)
	}
}

func TestStandingStreamIsOptionalAndReopened(t *testing.T) {
	closeAtOnce := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/event-stream") }
	for name, fault := range map[string]http.HandlerFunc{
		"withheld": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"closed":   closeAtOnce, "404": answerStatus(http.StatusNotFound), "503": answerStatus(http.StatusServiceUnavailable),
		"401": answerStatus(http.StatusUnauthorized),
	} {
		t.Run("always "+name, func(t *testing.T) {
			rt := spawnHTTP(t, intercept(&testserver.HTTP{Script: legacyScript(t)}, http.MethodGet, fault))
			mustCall(t, rt, "s__sleep", args(`{"ms":400}`))
			if status := statusOf(t, rt, "s"); status.State != commands.Connected || status.Restarts != 0 {
				t.Errorf("status = %+v", status)
			}
		})
	}
	for name, h := range map[string]http.Handler{
		"GET closed":    firstOnly(&testserver.HTTP{Script: legacyScript(t)}, http.MethodGet, closeAtOnce),
		"GET 503":       firstOnly(&testserver.HTTP{Script: legacyScript(t)}, http.MethodGet, answerStatus(http.StatusServiceUnavailable)),
		"listen closed": firstOnly(&testserver.HTTP{Script: script(t)}, "subscriptions/listen", closeAtOnce),
		"listen 503":    firstOnly(&testserver.HTTP{Script: script(t)}, "subscriptions/listen", answerStatus(http.StatusServiceUnavailable)),
	} {
		t.Run("once "+name, func(t *testing.T) {
			rt := spawnHTTP(t, h)
			mustCall(t, rt, "s__change", args(`{"text":"new","steps":1}`))
			eventually(t, "the change is seen", func() bool { return slices.Contains(toolNames(rt), "s__new") })
		})
	}
}

func TestWrongTransportFallsBack(t *testing.T) {
	for _, code := range []int{400, 404, 405, 401, 403} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			sse, mux := &testserver.HTTP{Script: legacyScript(t), SSE: true}, http.NewServeMux()
			mux.Handle("/", sse)
			mux.Handle("POST /mcp", answerStatus(code))
			rt := spawnServers(t, config.Server{Name: "s", Transport: config.HTTP, URL: serveHTTP(t, mux).URL + "/mcp"})
			status, want := statusOf(t, rt, "s"), map[int]commands.State{401: commands.NeedsAuth, 403: commands.Failed}[code]
			if want != "" {
				if status.State != want || len(sse.Noted("")) != 0 {
					t.Errorf("status = %+v; the SSE side saw %v", status, sse.Noted(""))
				}
			} else if mustEcho(t, rt, "s"); status.Transport != config.SSE {
				t.Errorf("transport = %s", status.Transport)
			}
		})
	}
	t.Run("labelled sse", func(t *testing.T) {
		rt := spawnServers(t, config.Server{Name: "s", URL: serveHTTP(t, &testserver.HTTP{Script: script(t)}).URL + "/sse"})
		if status := statusOf(t, rt, "s"); status.Transport != config.HTTP || status.Protocol != modern {
			t.Errorf("status = %+v", status)
		}
	})
	t.Run("no MCP at all", func(t *testing.T) {
		if cause := statusOf(t, spawnHTTP(t, http.NotFoundHandler()), "s").Cause; !strings.Contains(fmt.Sprint(cause), "404") {
			t.Errorf("cause = %v", cause)
		}
	})
}

func TestNothingIsSentToAnotherOrigin(t *testing.T) {
	other := serveHTTP(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the other origin got %s with %v", r.Method, r.Header)
	}))
	for name, h := range map[string]http.HandlerFunc{
		"redirect": http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP,
		"SSE endpoint": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", other.URL)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			followsAll := &http.Client{Transport: other.Client().Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return nil }}
			entry := config.Server{Name: "s", URL: serveHTTP(t, h).URL, Headers: map[string]string{"X-Key": "a-secret-key"}}
			rt := spawn(t, supervisor.MCP().WithServers(entry).WithHTTPClient(followsAll))
			if status := statusOf(t, rt, "s"); !strings.Contains(fmt.Sprint(status.Cause), "another origin") {
				t.Errorf("status = %+v", status)
			}
		})
	}

	mux := http.NewServeMux()
	mux.Handle("/mcp/", &testserver.HTTP{Script: legacyScript(t)}) // and /mcp redirects to it
	mustEcho(t, spawnServers(t, config.Server{Name: "s", URL: serveHTTP(t, mux).URL + "/mcp"}), "s")
}

func TestCloseEndsTheHTTPSession(t *testing.T) {
	h := &testserver.HTTP{Script: legacyScript(t)}
	spawnHTTP(t, h).Close()
	if len(h.Noted("DELETE")) != 1 {
		t.Errorf("the server saw %v", h.Noted(""))
	}
}
