package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	clientsTrace  = "0af7651916cd43dd8448eb211c80319c"
	clientsSpan   = "b7ad6b7169203331"
	clientsParent = `"traceparent":"00-` + clientsTrace + "-" + clientsSpan + `-01"`
)

type recordedSpans struct{ *tracetest.SpanRecorder }

func serveTraced(t *testing.T, servers ...config.Server) (*rig, recordedSpans) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	return serveRuntime(t, gateway.Config{}, spawn(t, supervisor.MCP().WithServers(servers...).WithTelemetry(provider, nil))), recordedSpans{spans}
}

func (s recordedSpans) last(t *testing.T, kind trace.SpanKind) sdktrace.ReadOnlySpan {
	t.Helper()
	for _, span := range slices.Backward(s.Ended()) {
		if span.SpanKind() == kind {
			return span
		}
	}
	t.Fatalf("no %s span has ended", kind)
	return nil
}

// describeSpan returns a span's name, status and attributes, each followed by a semicolon.
func describeSpan(span sdktrace.ReadOnlySpan) string {
	described := fmt.Sprintf("name=%s; status=%s; ", span.Name(), span.Status().Code)
	for _, attr := range span.Attributes() {
		described += fmt.Sprintf("%s=%v; ", attr.Key, attr.Value.AsInterface())
	}
	return described
}

func TestATraceGoesFromClientToServer(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		r, spans := serveTraced(t, testserver.Entry("s", script(t, legacyServer)))
		c := r.dial(t, d.answering())
		meta := c.call("s__meta", `{"text":"private"}`, clientsParent, `"tracestate":"a=b"`, `"baggage":"k=v"`).text()

		own, toServer := spans.last(t, trace.SpanKindServer), spans.last(t, trace.SpanKindClient)
		equal(t, "the parent of the gateway's span", own.Parent().SpanID().String(), clientsSpan)
		equal(t, "the parent of the call's span", toServer.Parent().SpanID(), own.SpanContext().SpanID())
		contains(t, "the server's _meta", meta, `"traceparent":"00-`+clientsTrace+"-"+toServer.SpanContext().SpanID().String()+`-01"`)
		contains(t, "the server's _meta", meta, `"tracestate":"a=b"`)
		contains(t, "the server's _meta", meta, `"baggage":"k=v"`)

		described := describeSpan(own)
		for _, want := range []string{
			"name=tools/call s__meta; status=Unset;", "mcp.method.name=tools/call;", "gen_ai.tool.name=s__meta;",
			"gen_ai.operation.name=execute_tool;", "jsonrpc.request.id=2;", "mcpvisor.server=s;",
			map[bool]string{true: "mcp.protocol.version=2025-11-25;", false: "mcp.protocol.version=2026-07-28;"}[d.legacy],
			map[bool]string{true: "network.transport=pipe;", false: "network.transport=tcp; client.address=127.0.0.1;"}[d.stdio],
		} {
			contains(t, "the span", described, want)
		}
		lacks(t, "the span", described, "private")
		if c.session != "" {
			lacks(t, "the span", described, c.session)
		}
	})
}

func TestASpanSaysHowItsRequestEnded(t *testing.T) {
	r, spans := serveTraced(t, scripted("s"), onSDK("sdk"))
	c := r.dial(t, dialing{legacy: true})
	for _, test := range [][4]string{
		{"tools/call", calling("s__fail", ""), "name=tools/call s__fail; status=Error;", "error.type=tool_error;"},
		{"tools/call", calling("s__refuse", `{"code":-32000}`), "status=Error;", "rpc.status_code=-32000; error.type=-32000;"},
		{"tools/call", calling("invented", ""), "name=tools/call; status=Unset;", "rpc.status_code=-32602;"},
		{"invented/method", "", "name=_OTHER;", "mcp.method.name=invented/method;"},
		{"prompts/get", `"name":"sdk__greet","arguments":{"name":"a"}`, "name=prompts/get sdk__greet;", "gen_ai.prompt.name=sdk__greet;"},
		{"resources/read", `"uri":"db://me:secret@host/x"`, "name=resources/read;", "mcp.resource.uri=db://me:***@host/x;"},
		{"ping", `"_meta":{"traceparent":7}`, "name=ping; status=Unset;", "mcpvisor.client=test;"},
	} {
		c.do(test[0], test[1])
		described := describeSpan(spans.last(t, trace.SpanKindServer))
		contains(t, test[1], described, test[2])
		contains(t, test[1], described, test[3])
	}
	c.call("s__refuse", `{"code":-32000}`)
	contains(t, "the client span", describeSpan(spans.last(t, trace.SpanKindClient)), "rpc.status_code=-32000; error.type=-32000;")
}

func TestASpanNamesAClientThatHasNoSessionYet(t *testing.T) {
	r, spans := serveTraced(t, scripted("s"))
	c := r.dial(t, dialing{legacy: true})
	c.session = ""
	for method, params := range map[string]string{
		"initialize": `"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"early","version":"1"}`,
		"ping":       `"_meta":{"` + mcp.MetaKeyClientInfo + `":{"name":"early"}}`,
	} {
		resp, err := r.http.Do(c.request(t.Context(), http.MethodPost, c.body("1", method, params)))
		must(t, err)
		bodyOf(t, resp)
		described := describeSpan(spans.last(t, trace.SpanKindServer))
		contains(t, method, described, "name="+method+";")
		contains(t, method, described, "mcpvisor.client=early;")
	}
}

func TestAnHTTPHeadersTraceIsTheParentUnlessMetaHasOne(t *testing.T) {
	const proxysSpan = "00f067aa0ba902b7"
	r, spans := serveTraced(t, scripted("s"))
	c := r.dial(t, dialing{})
	send := func(meta ...string) sdktrace.ReadOnlySpan {
		req := c.request(t.Context(), http.MethodPost, c.body("1", "tools/list", "", meta...))
		req.Header.Set("Traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-"+proxysSpan+"-01")
		resp, err := r.http.Do(req)
		must(t, err)
		bodyOf(t, resp)
		return spans.last(t, trace.SpanKindServer)
	}
	equal(t, "the parent", send().Parent().SpanID().String(), proxysSpan)
	span := send(clientsParent)
	equal(t, "the parent", span.Parent().SpanID().String(), clientsSpan)
	equal(t, "the link", span.Links()[0].SpanContext.SpanID().String(), proxysSpan)
}

func TestOurTraceContextGoesWithEveryKindOfRequest(t *testing.T) {
	var heard atomic.Value
	sdk := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return testserver.SDK() }, &mcp.StreamableHTTPOptions{Stateless: true})
	hosted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if bytes.Contains(body, []byte("traceparent")) {
			heard.Store(string(body))
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		sdk.ServeHTTP(w, req)
	}))
	t.Cleanup(hosted.Close)
	r, spans := serveTraced(t, config.Server{Name: "s", URL: hosted.URL})
	c := r.dial(t, dialing{})
	for method, params := range map[string]string{
		"prompts/get":         `"name":"s__greet","arguments":{"name":"a"}`,
		"resources/read":      `"uri":"` + testserver.NoteURI + `"`,
		"completion/complete": `"ref":{"type":"ref/prompt","name":"s__greet"},"argument":{"name":"name","value":"a"}`,
		"search/run":          `"query":"a"`,
	} {
		c.do(method, params, clientsParent)
		want := "00-" + clientsTrace + "-" + spans.last(t, trace.SpanKindClient).SpanContext().SpanID().String() + "-01"
		contains(t, "the request for "+method, fmt.Sprint(heard.Load()), want)
	}
}
