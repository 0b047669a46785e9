package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

func TestMain(m *testing.M) {
	testserver.Main()
	goleak.VerifyTestMain(m)
}

// caller makes one request at a time of a connection.
type caller struct {
	inbox
	transport.Conn
	failures chan error
	lastID   int64
}

func (c *caller) Failed(_ int64, err error) { c.failures <- err }

func dial(t *testing.T, server config.Server, opts transport.Options) *caller {
	t.Helper()
	c := &caller{inbox: make(inbox, 16), failures: make(chan error, 16), lastID: 1000}
	var err error
	if c.Conn, err = transport.Dial(t.Context(), server, opts, c); err != nil {
		t.Fatalf("Dial: %v", err)
	}
	t.Cleanup(func() { c.Close(time.Second) })
	return c
}

func dialHTTP(t *testing.T, h http.HandlerFunc, opts transport.Options) *caller {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return dial(t, config.Server{Name: "s", URL: server.URL + "/mcp"}, opts)
}

// do completes r as a legacy tool call, and returns its result.
func (c *caller) do(r transport.Request) (string, error) {
	c.lastID++
	r.ID, r.Method, r.Version = c.lastID, wire.CallTool, wire.LastLegacy
	if r.Params == nil {
		r.Params = []byte("{}")
	}
	c.Send(&r)
	select {
	case m := <-c.inbox:
		return string(m.Result), nil
	case err := <-c.failures:
		return "", err
	}
}

// reply answers a request with a string.
func reply(w http.ResponseWriter, r *http.Request, result string) {
	body, _ := io.ReadAll(r.Body)
	m, _ := wire.Parse(body)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%q}`, m.ID, result)
}

// roundTripper is a network without sockets, on which time can pass under synctest.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func inMemory(h http.HandlerFunc) transport.Options {
	return transport.Options{HTTPClient: &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		h(w, r)
		return w.Result(), nil
	})}}
}

var staged = config.Server{Name: "s", URL: "http://staged.invalid/mcp"}

func TestCookiesStayWithTheirConnection(t *testing.T) {
	h := func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "node", Value: "7"})
		reply(w, r, r.Header.Get("Cookie"))
	}
	for range 2 {
		c := dial(t, staged, inMemory(h))
		first, _ := c.do(transport.Request{})
		second, _ := c.do(transport.Request{})
		if first != `""` || second != `"node=7"` {
			t.Errorf("the requests carried %s and %s", first, second)
		}
	}
}

func TestCookieOfOneCallersLoginIsNotKept(t *testing.T) {
	opts := inMemory(func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "user", Value: r.Header.Get("X-User")})
		reply(w, r, r.Header.Get("Cookie"))
	})
	opts.Headers = func(context.Context) (http.Header, error) { return http.Header{"X-User": {"first"}}, nil }
	c := dial(t, staged, opts)
	_, _ = c.do(transport.Request{Caller: t.Context()})
	if cookie, err := c.do(transport.Request{Caller: t.Context()}); cookie != `""` {
		t.Errorf("the next caller's request carried %s, %v", cookie, err)
	}
}

func TestOwnUserAgentUnlessTheEntryHasOne(t *testing.T) {
	opts := inMemory(func(w http.ResponseWriter, r *http.Request) { reply(w, r, r.UserAgent()) })
	if agent, _ := dial(t, staged, opts).do(transport.Request{}); !strings.HasPrefix(agent, `"mcpvisor/`) {
		t.Errorf("the agent is %s", agent)
	}
	entry := staged
	entry.Headers = map[string]string{"user-agent": "host"}
	if agent, _ := dial(t, entry, opts).do(transport.Request{}); agent != `"host"` {
		t.Errorf("the agent is %s", agent)
	}
}

func TestLoginInTheURLIsSentAsBasic(t *testing.T) {
	opts := inMemory(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		reply(w, r, user+" "+password)
	})
	if login, _ := dial(t, config.Server{Name: "s", URL: "http://me:p%40ss@staged.invalid"}, opts).do(transport.Request{}); login != `"me p@ss"` {
		t.Errorf("the login is %s", login)
	}
}

func TestRefusedRedirectNamesItsTarget(t *testing.T) {
	for status, target := range map[int]string{
		http.StatusTemporaryRedirect: "http://staged.invalid:443/mcp/", // drops TLS
		http.StatusPermanentRedirect: "https://other.invalid/mcp",
		http.StatusFound:             "https://staged.invalid/login",
	} {
		var requests atomic.Int32
		opts := inMemory(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			http.Redirect(w, r, target+"?key=secret", status)
		})
		_, err := dial(t, config.Server{Name: "s", URL: "https://staged.invalid/mcp"}, opts).do(transport.Request{})
		if !strings.HasSuffix(fmt.Sprint(err), target) || requests.Load() != 1 {
			t.Errorf("%d requests gave %v", requests.Load(), err)
		}
	}
}

func TestServerStreamWaitsAsLongAsTheServerAsks(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		opened := make(chan string, 16)
		start := time.Now()
		c := dial(t, staged, inMemory(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				opened <- fmt.Sprint(time.Since(start).Truncate(time.Second), r.Header.Get("Last-Event-ID"))
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, "id: a\nretry: 7000\n\n")
			}
		}))
		c.Negotiated(wire.LastLegacy)
		_ = c.Post(t.Context(), transport.Message{Method: wire.Initialized})
		if first, second := <-opened, <-opened; first != "0s" || second != "7sa" {
			t.Errorf("the stream was opened at %s and %s", first, second)
		}
	})
}

func TestBrokenStreamIsResumedAndTheCallNotRepeated(t *testing.T) {
	var posts atomic.Int32
	c := dial(t, staged, inMemory(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Method == http.MethodPost {
			posts.Add(1)
			fmt.Fprint(w, "id: a\ndata:\n\n")
		} else {
			fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":1001,\"result\":%q}\n\n", r.Header.Get("Last-Event-ID"))
		}
	}))
	if from, err := c.do(transport.Request{}); from != `"a"` || posts.Load() != 1 {
		t.Errorf("%d posts gave %s, %v", posts.Load(), from, err)
	}
}

func TestRequestThatNeverGotAConnectionWasNotSent(t *testing.T) {
	dialling := make(chan struct{})
	network := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		close(dialling)
		<-t.Context().Done()
		return nil, t.Context().Err()
	}}
	c := dial(t, staged, transport.Options{HTTPClient: &http.Client{Transport: network}})
	r := &transport.Request{ID: 1001, Method: wire.CallTool, Params: []byte("{}")}
	c.Send(r)
	<-dialling
	if c.Recall(r) {
		t.Error("the request counts as sent")
	}
}

func TestUploadThatIsCutShortWasNotSent(t *testing.T) {
	c := dialHTTP(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, transport.Options{})
	large := []byte(`{"text":"` + strings.Repeat("x", 32<<20) + `"}`)
	if _, err := c.do(transport.Request{Params: large}); !errors.Is(err, commands.ErrNotSent) {
		t.Errorf("the request gave %v", err)
	}
}

func TestPanicInTheHostsRoundTripperFailsOneRequest(t *testing.T) {
	var requests atomic.Int32
	c := dial(t, staged, inMemory(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			panic("staged")
		}
		reply(w, r, "ok")
	}))
	if _, err := c.do(transport.Request{}); !strings.Contains(fmt.Sprint(err), "staged") {
		t.Errorf("the request gave %v", err)
	}
	if result, err := c.do(transport.Request{}); result != `"ok"` {
		t.Errorf("the next gave %s, %v", result, err)
	}
}

func TestIdleConnectionIsDroppedBeforeTheServerSaysThatItWill(t *testing.T) {
	pool := new(transport.Pool)
	defer pool.CloseIdleConnections()
	c := dialHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Keep-Alive", "timeout=1, max=100")
		reply(w, r, r.RemoteAddr)
	}, transport.Options{HTTPClient: &http.Client{Transport: pool}})
	_, _ = c.do(transport.Request{})
	before, _ := c.do(transport.Request{})
	time.Sleep(900 * time.Millisecond)
	if after, err := c.do(transport.Request{}); err != nil || after == before {
		t.Errorf("the request came from %s again, %v", after, err)
	}
}
