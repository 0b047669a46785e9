package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/transport"
)

// custom runs one of the scripted server's tools through a method outside the protocol.
func (p *peer) custom(tool, arguments string, opts *commands.CallOptions) (string, error) {
	params := fmt.Appendf(nil, `{"name":%q,"arguments":%s}`, tool, arguments)
	raw, err := p.Request(p.t.Context(), testserver.CustomMethod, params, opts)
	return commands.NewResult(raw).Text(), err
}

func TestExtensionsAreDeclared(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		extensions := map[string]json.RawMessage{"com.example/a": []byte(`{"n":9007199254740993}`), "com.example/b": nil}
		p := connect(t, testserver.Entry("s", s), client.Options{Extensions: extensions})
		told := p.mustCall("meta", "{}") + fmt.Sprint(s.Noted("capabilities "))
		if !strings.Contains(told, `"extensions":{"com.example/a":{"n":9007199254740993},"com.example/b":{}}`) {
			t.Errorf("the server was told %s", told)
		}
		if _, err := p.custom("raw", rawResult(`{"resultType":"task"}`), nil); err != nil {
			t.Errorf("an extension's result gave %v", err)
		}
	})
}

func TestMalformedExtensionIsNamed(t *testing.T) {
	for id, settings := range map[string]string{"bare": "{}", "com.example/list": "[]", "com.example/cut": "{"} {
		opts := client.Options{Extensions: map[string]json.RawMessage{id: []byte(settings)}}
		_, err := client.Connect(t.Context(), testserver.Entry("s", script(t)), opts)
		if !errors.Is(err, transport.ErrHopeless) || !strings.Contains(err.Error(), id) {
			t.Errorf("%s gave %v", id, err)
		}
	}
}

func TestRawRequestHasProgressQuestionsAndTheCallTimeout(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		p := connect(t, entry, client.Options{})
		steps := 0
		opts := &commands.CallOptions{OnProgress: func(commands.Progress) { steps++ }, OnElicitation: func(e *commands.Elicitation) { e.Decline() }}
		if got, err := p.custom("progress", `{"steps":3}`, opts); got != "done" || steps != 3 {
			t.Errorf("%d steps gave %q, %v", steps, got, err)
		}
		if got, err := p.custom("ask", "{}", opts); !strings.Contains(got, "decline") {
			t.Errorf("the question gave %q, %v", got, err)
		}
		entry.Timeouts.Call = 20 * time.Millisecond
		p.Configure(entry)
		if _, err := p.custom("sleep", `{"ms":2000}`, nil); !errors.Is(err, commands.ErrTimeout) {
			t.Errorf("a slow request gave %v", err)
		}
	})
}

func TestRawRequestRunsAtMostOnce(t *testing.T) {
	s := script(t)
	faulty := &testserver.Faulty{HTTP: &testserver.HTTP{Script: s}}
	faulty.Plan("k", testserver.Fault{AfterRun: true, Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"0"}}, Body: testserver.OwnError})
	entry := httpEntry(t, faulty)
	entry.Protocol = "2025-11-25"
	if _, err := connect(t, entry, client.Options{}).custom("write", `{"key":"k"}`, nil); err == nil || len(s.Noted("write k")) != 1 {
		t.Errorf("%d runs gave %v", len(s.Noted("write k")), err)
	}
}

func TestRawRequestRefusesWhatIsNotItsToSend(t *testing.T) {
	s := script(t)
	p := connect(t, testserver.Entry("s", s), client.Options{})
	for _, c := range []struct{ method, params, cause string }{
		{"initialize", "{}", "handshake"},
		{"server/discover", "{}", "handshake"},
		{"notifications/cancelled", "{}", "notification"},
		{"subscriptions/listen", "{}", "subscriptions"},
		{"resources/subscribe", "{}", "subscriptions"},
		{"resources/unsubscribe", "{}", "subscriptions"},
		{"tools/call", `{"name":"echo"}`, "policy"},
		{"", "{}", "name of a method"},
		{"a\nb", "{}", "name of a method"},
		{testserver.CustomMethod, "[]", "JSON object"},
		{testserver.CustomMethod, "{} {}", "JSON object"},
		{testserver.CustomMethod, `{"_meta":7}`, "_meta"},
	} {
		_, err := p.Request(t.Context(), c.method, []byte(c.params), nil)
		if !errors.Is(err, commands.ErrNotSent) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q with %s gave %v", c.method, c.params, err)
		}
	}
}

func TestCallersMetaIsSentButNotOverTheProtocols(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		fromContext := func(context.Context) []byte { return []byte(`"traceparent":"host","tracestate":"host"`) }
		p := connect(t, testserver.Entry("s", s), client.Options{Meta: fromContext})
		meta := commands.WithMeta([]byte(`{"n":9007199254740993,"traceparent":"caller","progressToken":"forged","io.modelcontextprotocol/protocolVersion":"forged"}`))
		got := p.mustCall("meta", "{}", meta)
		for _, want := range []string{`"n":9007199254740993`, `"traceparent":"caller"`, `"tracestate":"host"`} {
			if !strings.Contains(got, want) || strings.Contains(got, "forged") {
				t.Errorf("the server got %s, want %s", got, want)
			}
		}
		raw, err := p.Request(t.Context(), testserver.CustomMethod, []byte(`{"name":"meta","arguments":{},"_meta":{"own":1}}`), nil)
		if got := commands.NewResult(raw).Text(); !strings.Contains(got, `"own":1`) || !strings.Contains(got, "progressToken") {
			t.Errorf("a raw request's _meta was %s, %v", got, err)
		}
		if _, err := p.ReadResource(t.Context(), "a://b", &commands.CallOptions{Meta: []byte(`[1]`)}); !errors.Is(err, commands.ErrNotSent) {
			t.Errorf("a list as _meta gave %v", err)
		}
	})
}

func TestHostsOwnTransportIsAServer(t *testing.T) {
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return testserver.SDK() }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer web.Close()
	for name, open := range map[string]func(context.Context, config.Server) (mcp.Transport, error){
		"a pipe": func(ctx context.Context, _ config.Server) (mcp.Transport, error) {
			near, far := mcp.NewInMemoryTransports()
			_, err := testserver.SDK().Connect(ctx, far, nil)
			return near, err
		},
		"go-sdk's HTTP client": func(context.Context, config.Server) (mcp.Transport, error) {
			return &mcp.StreamableClientTransport{Endpoint: web.URL, HTTPClient: web.Client()}, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, config.Server{Name: "s", Transport: config.InMemory}, client.Options{Options: transport.Options{Transport: open}})
			if got := p.mustCall("ask", "{}", commands.OnElicitation(func(e *commands.Elicitation) { e.Decline() })); !strings.Contains(got, "decline") {
				t.Errorf("the question gave %q", got)
			}
			raw, err := p.Request(t.Context(), "resources/read", []byte(`{"uri":"test://note"}`), nil)
			if !strings.Contains(string(raw), "content of test://note") {
				t.Errorf("a raw request gave %s, %v", raw, err)
			}
		})
	}
}
