package gateway

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/spans"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// otherMethod names the span of a method that the gateway does not know, since a caller can make up any number.
const otherMethod = "_OTHER"

// callersFaults are the codes that the conventions do not count as errors of a server's span.
var callersFaults = []int64{
	wire.CodeParseError, wire.CodeInvalidRequest, wire.CodeMethodNotFound, wire.CodeInvalidParams, wire.CodeLegacyNotFound,
}

// tracing gives each request a server span. The runtime's client spans become its children.
type tracing struct{ tracer trace.Tracer }

// newTracing returns nil if the runtime has no tracer.
func newTracing(rt *supervisor.Runtime) *tracing {
	if rt == nil {
		return nil
	}
	provider := bridge.ViewOf(rt.Source()).TracerProvider()
	if provider == nil {
		return nil
	}
	return &tracing{provider.Tracer(spans.Scope)}
}

// inSpan has d answer r. A panic in the host's tracer costs only the span.
func (t *tracing) inSpan(ctx context.Context, r *request, d *dispatcher) (serve.Result, *wire.Error) {
	_, isKnown := d.methods[r.Method]
	var span trace.Span
	_ = guard.Run(d.log, "the tracer", func() { ctx, span = t.start(ctx, r, isKnown) })
	result, err := d.answer(ctx, r)
	if span != nil {
		_ = guard.Run(d.log, "the tracer", func() {
			defer span.End()
			if span.IsRecording() {
				describeTarget(span, r)
				describeOutcome(span, r, result, err)
			}
		})
	}
	return result, err
}

// start also takes the client's trace context out of r, where it would override the one that the runtime sends.
func (t *tracing) start(ctx context.Context, r *request, isKnownMethod bool) (context.Context, trace.Span) {
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(requestAttributes(ctx, r)...)}
	if parent := traceContextOf(r.Params.Meta.ForServers); parent.IsValid() {
		if ofTransport := trace.LinkFromContext(ctx); ofTransport.SpanContext.IsValid() {
			options = append(options, trace.WithLinks(ofTransport))
		}
		ctx = trace.ContextWithRemoteSpanContext(ctx, parent)
	}
	name := otherMethod
	if isKnownMethod {
		name = r.Method
	}
	ctx, span := t.tracer.Start(ctx, name, options...)

	if r.Params.Meta.ForServers != nil {
		r.Params.Meta.ForServers = adapt.UntracedMeta(r.Params.Meta.ForServers)
		if !isKnownMethod { // its params are passed on whole
			r.Params.Raw = adapt.UntracedParams(r.Params.Raw)
		}
	}
	return ctx, span
}

// traceContextOf returns the W3C trace context in a _meta, or one that is not valid.
func traceContextOf(meta []byte) trace.SpanContext {
	carrier := propagation.MapCarrier{}
	for _, key := range (propagation.TraceContext{}).Fields() {
		carrier[key], _ = jsonx.String(jsonx.Field(meta, key))
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// httpAttributesKey holds what a span says of its HTTP request, as a []attribute.KeyValue.
type httpAttributesKey struct{}

// withHTTPTrace puts into r's context what its span needs. The trace context of
// the headers counts unless the host's middleware has begun a span.
func withHTTPTrace(r *http.Request) *http.Request {
	ctx := r.Context()
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	version := strings.TrimPrefix(r.Proto, "HTTP/")
	if r.ProtoMajor > 1 {
		version = strconv.Itoa(r.ProtoMajor)
	}
	attrs := []attribute.KeyValue{spans.NetworkProtocol.String("http"), spans.NetworkProtocolVersion.String(version)}
	if client, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		attrs = append(attrs, spans.Transport.String("tcp"), spans.ClientAddress.String(client.Addr().String()), spans.ClientPort.Int(int(client.Port())))
	}
	return r.WithContext(context.WithValue(ctx, httpAttributesKey{}, attrs))
}

// requestAttributes returns what is known before r is handled, and so can guide a sampler.
func requestAttributes(ctx context.Context, r *request) []attribute.KeyValue {
	id, isText := jsonx.String(r.ID)
	if !isText {
		id = string(r.ID)
	}
	attrs := []attribute.KeyValue{callersText(spans.Method, r.Method), callersText(spans.RequestID, id)}
	switch r.Method {
	case wire.CallTool:
		attrs = append(attrs, spans.ExecuteTool, callersText(spans.Tool, r.Params.Name))
	case wire.GetPrompt:
		attrs = append(attrs, callersText(spans.Prompt, r.Params.Name))
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		attrs = append(attrs, spans.ResourceURI.String(strings.Clone(audit.ShownURI(r.Params.URI))))
	}
	if overHTTP, ok := ctx.Value(httpAttributesKey{}).([]attribute.KeyValue); ok {
		return append(attrs, overHTTP...)
	}
	return append(attrs, spans.Transport.String("pipe"))
}

// callersText copies the value, so that a span in the exporter's queue holds no message in memory.
func callersText(key attribute.Key, value string) attribute.KeyValue {
	return key.String(strings.Clone(text.Cut(value, audit.MaxName)))
}

// describeTarget adds what is known only once r has been handled.
func describeTarget(span trace.Span, r *request) {
	span.SetAttributes(callersText(spans.ProtocolVersion, r.Version()))
	if r.Session != nil {
		span.SetAttributes(spans.SessionID.String(r.Session.Name)) // the id in the HTTP header would give access
	}
	if client := r.Software.Name; client != "" {
		span.SetAttributes(callersText(spans.Client, client))
	}
	if r.profile != nil && r.profile.Name != "" {
		span.SetAttributes(spans.Profile.String(r.profile.Name))
	}
	t := r.target.Load()
	if t == nil {
		return
	}
	span.SetAttributes(spans.Server.String(t.server))
	if r.Method == wire.CallTool || r.Method == wire.GetPrompt { // it has reached a server, so the name is not made up
		span.SetName(r.Method + " " + text.Cut(r.Params.Name, audit.MaxName))
	}
}

// describeOutcome leaves out an error's message, which may quote the arguments.
func describeOutcome(span trace.Span, r *request, result serve.Result, err *wire.Error) {
	var errorType string
	switch {
	case err != nil:
		code := strconv.FormatInt(err.Code, 10)
		span.SetAttributes(spans.StatusCode.String(code))
		if !slices.Contains(callersFaults, err.Code) {
			errorType = code
		}
	case r.Method == wire.CallTool && commands.NewResult(result.Join()).IsError:
		errorType = string(commands.OutcomeToolError)
	}
	if errorType != "" {
		span.SetAttributes(spans.ErrorType.String(errorType))
		span.SetStatus(codes.Error, errorType)
	}
}
