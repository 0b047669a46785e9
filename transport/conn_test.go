package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// tool returns a request for one of the test servers' tools.
func tool(name, arguments string) transport.Request {
	return transport.Request{Params: fmt.Appendf(nil, `{"name":%q,"arguments":%s}`, name, arguments)}
}

// initialize makes the legacy handshake.
func (c *caller) initialize(t *testing.T) *caller {
	t.Helper()
	c.Send(&transport.Request{ID: 999, Method: wire.Initialize, Harmless: true,
		Params: []byte(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)})
	select {
	case <-c.inbox:
	case err := <-c.failures:
		t.Fatal(err)
	}
	c.Negotiated(wire.LastLegacy)
	if err := c.Post(t.Context(), transport.Message{Method: wire.Initialized, Params: []byte("{}")}); err != nil {
		t.Fatal(err)
	}
	return c
}

func journalled(t *testing.T) testserver.Script {
	return testserver.Script{Legacy: true, Journal: filepath.Join(t.TempDir(), "journal")}
}

func awaitNote(t *testing.T, s testserver.Script, prefix string) {
	t.Helper()
	for end := time.Now().Add(time.Minute); len(s.Noted(prefix)) == 0; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("the server never noted %q", prefix)
		}
	}
}

func onEachTransport(t *testing.T, test func(*testing.T, testserver.Script, *caller)) {
	serve := func(t *testing.T, h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL
	}
	for _, kind := range []string{"stdio", "JSON", "events", "SSE", "in memory", "the host's"} {
		t.Run(kind, func(t *testing.T) {
			s := journalled(t)
			entry := config.Server{Name: "s", Transport: config.InMemory}
			opts := transport.Options{MessageLimit: func() int { return 4096 }}
			switch kind {
			case "stdio":
				entry = testserver.Entry("s", s)
			case "JSON", "events":
				entry = config.Server{Name: "s", URL: serve(t, &testserver.HTTP{Script: s, JSON: kind == "JSON"})}
			case "SSE":
				entry = config.Server{Name: "s", Transport: config.SSE, URL: serve(t, &testserver.HTTP{Script: s, SSE: true})}
			case "in memory":
				opts.Factory = func(context.Context, config.Server) (*mcp.Server, error) { return s.SDK(), nil }
			default:
				opts.Transport = func(ctx context.Context, _ config.Server) (mcp.Transport, error) {
					near, far := mcp.NewInMemoryTransports()
					_, err := s.SDK().Connect(ctx, far, nil)
					return near, err
				}
			}
			test(t, s, dial(t, entry, opts).initialize(t))
		})
	}
}

func TestOversizedReplyCostsOnlyItsRequest(t *testing.T) {
	onEachTransport(t, func(t *testing.T, _ testserver.Script, c *caller) {
		_, err := c.do(tool("echo", `{"text":"`+strings.Repeat("x", 50000)+`"}`))
		if !errors.Is(err, commands.ErrTooLarge) || errors.Is(err, commands.ErrNotSent) {
			t.Errorf("the large reply gave %v", err)
		}
		if result, err := c.do(tool("echo", `{"text":"hi"}`)); !strings.Contains(result, `"hi"`) {
			t.Errorf("the next gave %s, %v", result, err)
		}
	})
}

func TestRequestThatRanCountsAsSent(t *testing.T) {
	onEachTransport(t, func(t *testing.T, s testserver.Script, c *caller) {
		r := tool("write", `{"key":"k","ms":100}`)
		r.ID, r.Method, r.Version = 5000, wire.CallTool, wire.LastLegacy
		c.Send(&r)
		awaitNote(t, s, "write k")
		if c.Unread(&r) || !c.Recall(&r) {
			t.Error("the request counts as not sent")
		}
	})
}

func TestRequestLeftInThePipeWasNotSent(t *testing.T) {
	c := dial(t, testserver.Entry("s", journalled(t)), transport.Options{})
	if _, err := c.do(tool("deafen", "{}")); err != nil {
		t.Fatal(err)
	}
	fillsPipe := &transport.Request{ID: 5000, Method: wire.CallTool, Params: []byte(`{"a":"` + strings.Repeat("x", 1<<20) + `"}`)}
	behind := &transport.Request{ID: 5001, Method: wire.CallTool, Params: []byte("{}")}
	c.Send(fillsPipe)
	c.Send(behind)
	var err error
	for i := 0; i < 2000 && err == nil; i++ {
		err = c.Post(t.Context(), transport.Message{Method: wire.RootsChanged})
	}
	if err == nil || c.Post(t.Context(), transport.Message{Method: wire.Cancelled}) != nil {
		t.Errorf("notifications must be bounded, but not at the cost of a cancellation: %v", err)
	}
	if !c.Unread(behind) {
		t.Error("the request counts as read")
	}
	c.Close(0)
	if c.Recall(fillsPipe) || c.Recall(behind) {
		t.Error("a request counts as sent")
	}
}

func TestOnlyProofSendsARequestAgainOrCallsItNotSent(t *testing.T) {
	soon := http.Header{"Retry-After": {"0"}}
	for name, c := range map[string]struct {
		fault   testserver.Fault
		runs    int
		notSent bool
	}{
		"403 after the run":      {testserver.Fault{AfterRun: true, Status: 403, Body: testserver.TextBody}, 1, false},
		"404 after the run":      {testserver.Fault{AfterRun: true, Status: 404}, 1, false},
		"429 with its own error": {testserver.Fault{AfterRun: true, Status: 429, Header: soon, Body: testserver.OwnError}, 1, false},
		"429 that is cut":        {testserver.Fault{AfterRun: true, Status: 429, Header: soon, Body: testserver.BrokenBody, Break: testserver.InternalError}, 1, false},
		"a reset after the run":  {testserver.Fault{AfterRun: true, Break: testserver.ProtocolError}, 1, false},
		"429, and try again":     {testserver.Fault{Status: 429, Header: soon}, 1, false},
		"a redirect":             {testserver.Fault{Status: 307, Header: http.Header{"Location": {"/other"}}}, 1, false},
		"a bare 429":             {testserver.Fault{Status: 429}, 0, true},
		"401":                    {testserver.Fault{Status: 401}, 0, true},
		"a forgotten session":    {testserver.Fault{ForgetSession: true}, 0, true},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", HTTP/2 ", http2), func(t *testing.T) {
				s := journalled(t)
				faulty := &testserver.Faulty{HTTP: &testserver.HTTP{Script: s}}
				faulty.Plan("k", c.fault)
				server := faulty.Start(http2)
				t.Cleanup(server.Close)
				conn := dial(t, config.Server{Name: "s", URL: server.URL}, transport.Options{HTTPClient: server.Client()}).initialize(t)
				_, err := conn.do(tool("write", `{"key":"k"}`))
				if runs := len(s.Noted("write k")); runs != c.runs || errors.Is(err, commands.ErrNotSent) != c.notSent {
					t.Errorf("%d runs gave %v", runs, err)
				}
			})
		}
	}
}

// renewing is an Authorizer whose token gets longer each time that it is rejected.
type renewing struct{ token string }

func (a *renewing) Token(context.Context) (string, error) { return a.token, nil }

func (a *renewing) Rejected(context.Context, string, *http.Response) error {
	a.token += "x"
	return nil
}

func TestRejectedTokenIsRenewedButNotForEver(t *testing.T) {
	for valid, want := range map[string]error{"Bearer x": nil, "none": commands.ErrNeedsAuth} {
		c := dialHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != valid {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			reply(w, r, "ok")
		}, transport.Options{Authorizer: new(renewing)})
		if _, err := c.do(transport.Request{}); !errors.Is(err, want) {
			t.Errorf("the request gave %v, want %v", err, want)
		}
	}
}

func TestHostsOwnNotSentIsNoProof(t *testing.T) {
	network := roundTripper(func(r *http.Request) (*http.Response, error) {
		_, _ = io.Copy(io.Discard, r.Body)
		return nil, fmt.Errorf("the audit record was %w", commands.ErrNotSent)
	})
	_, err := dial(t, staged, transport.Options{HTTPClient: &http.Client{Transport: network}}).do(transport.Request{})
	if err == nil || errors.Is(err, commands.ErrNotSent) {
		t.Errorf("the request gave %v", err)
	}
}

func TestModernRequestHasItsHeadersAndNoSession(t *testing.T) {
	c := dialHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(wire.HeaderSession, "legacy")
		reply(w, r, r.Header.Get(wire.HeaderSession)+"|"+r.Header.Get(wire.HeaderMethod)+"|"+r.Header.Get(wire.HeaderName))
	}, transport.Options{})
	_, _ = c.do(transport.Request{})
	c.Send(&transport.Request{ID: 5000, Method: wire.CallTool, Name: "echo", Version: wire.Modern, Params: []byte("{}")})
	if got := string((<-c.inbox).Result); got != `"|tools/call|echo"` {
		t.Errorf("the headers were %s", got)
	}
}

// spaces is a body of size bytes that then stalls until open is closed.
type spaces struct {
	size int
	read *atomic.Int64
	open <-chan struct{}
}

func (s *spaces) Read(p []byte) (int, error) {
	n := min(len(p), s.size)
	if n == 0 {
		<-s.open
		return 0, io.EOF
	}
	copy(p, bytes.Repeat([]byte(" "), n))
	s.size -= n
	s.read.Add(int64(n))
	return n, nil
}

func TestLargeRepliesTakeTurnsAndSmallOnesPass(t *testing.T) {
	const replies, size = 8, 12 << 20
	for contentType, prefix := range map[string]string{wire.ContentJSON: "", wire.ContentEvents: "data: "} {
		bubble.Test(t, func(t *testing.T) {
			var read atomic.Int64
			open := make(chan struct{})
			network := roundTripper(func(r *http.Request) (*http.Response, error) {
				request, _ := io.ReadAll(r.Body)
				m, _ := wire.Parse(request)
				var body io.Reader = strings.NewReader(fmt.Sprintf(`%s{"jsonrpc":"2.0","id":%s,"result":1}`, prefix, m.ID))
				if m.Method == wire.ReadResource {
					body = io.MultiReader(body, &spaces{size: size, read: &read, open: open})
				}
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(body)}, nil
			})
			c := dial(t, staged, transport.Options{HTTPClient: &http.Client{Transport: network}})
			for id := range int64(replies) {
				c.Send(&transport.Request{ID: 5000 + id, Method: wire.ReadResource, Params: []byte("{}")})
			}
			synctest.Wait()
			if held := read.Load() >> 20; held > 48 {
				t.Errorf("%d MiB are held", held)
			}
			if result, err := c.do(transport.Request{}); result != "1" {
				t.Errorf("a small reply gave %s, %v", result, err)
			}
			close(open)
			for range replies {
				<-c.inbox
			}
		})
	}
}

func TestDialNamesWhatIsWrong(t *testing.T) {
	page := httptest.NewServer(http.NotFoundHandler())
	defer page.Close()
	memory := config.Server{Transport: config.InMemory}
	child := testserver.Entry("s", testserver.Script{})
	for _, c := range []struct {
		entry config.Server
		opts  transport.Options
		want  string
	}{
		{config.Server{Command: filepath.Join(t.TempDir(), "missing")}, transport.Options{}, "cannot start"},
		{config.Server{Transport: config.SSE, URL: page.URL}, transport.Options{}, "does not speak this transport"},
		{memory, transport.Options{}, "no in-memory server"},
		{memory, transport.Options{Factory: func(context.Context, config.Server) (*mcp.Server, error) { panic("staged") }}, "staged"},
		{memory, transport.Options{Transport: func(context.Context, config.Server) (mcp.Transport, error) { panic("staged") }}, "staged"},
		{child, transport.Options{Env: func(string) (string, bool) { panic("staged") }}, "staged"},
	} {
		if _, err := transport.Dial(t.Context(), c.entry, c.opts, make(inbox)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
