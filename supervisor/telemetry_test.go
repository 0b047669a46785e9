package supervisor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func recordSpans() (trace.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans
}

// labels returns the values of a set, in the order of their keys.
func labels(set attribute.Set) string {
	var values []string
	for _, pair := range set.ToSlice() {
		values = append(values, pair.Value.AsString())
	}
	return strings.Join(values, ",")
}

func TestACallsSpanJoinsCallerAndServer(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		tracers, spans := recordSpans()
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("a", s)).WithTelemetry(tracers, nil))
		ctx, parent := tracers.Tracer("host").Start(t.Context(), "turn")
		res, err := rt.Call(ctx, "a__meta", args(`{"text":"private"}`))
		mustDo(t, err)
		var meta struct{ Traceparent string }
		mustDo(t, json.Unmarshal([]byte(res.Text()), &meta))

		span := spans.Ended()[0]
		if want := fmt.Sprintf("00-%s-%s-01", parent.SpanContext().TraceID(), span.SpanContext().SpanID()); meta.Traceparent != want {
			t.Errorf("the server saw %q, want %q", meta.Traceparent, want)
		}
		got := fmt.Sprint(span.Name(), "; ", span.SpanKind(), "; ", labels(attribute.NewSet(span.Attributes()...)))
		if want := "tools/call a__meta; client; execute_tool,a__meta,tools/call,ok,a"; got != want || !span.Parent().Equal(parent.SpanContext()) {
			t.Errorf("span = %q under %v, want %q", got, span.Parent().SpanID(), want)
		}
	})
}

func TestEachFailedCallEndsOneSpan(t *testing.T) {
	tracers, spans := recordSpans()
	rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("a", script(t))).WithTelemetry(tracers, nil))
	for i, c := range [][3]string{
		{"a__fail", `{}`, "tool_error"}, {"a__refuse", `{"code":1}`, "server_error"}, {"a__echo", `[]`, "not_sent"}, {"a__crash", `{}`, "outcome_unknown"},
	} {
		_, _ = rt.Call(t.Context(), c[0], json.RawMessage(c[1]))
		if ended := spans.Ended(); len(ended) != i+1 || len(spans.Started()) != i+1 {
			t.Fatalf("after %d calls, %d spans have ended", i+1, len(ended))
		} else if status := ended[i].Status(); status.Code != codes.Error || status.Description != c[2] {
			t.Errorf("%s: status = %+v, want %s", c[0], status, c[2])
		}
	}
}

// series returns each series by "name{labels}". A histogram gives its sum.
func series(t testing.TB, reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	mustDo(t, reader.Collect(context.Background(), &data))
	found := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			var points []metricdata.DataPoint[int64]
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = d.DataPoints
			case metricdata.Gauge[int64]:
				points = d.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					found[m.Name+"{"+labels(p.Attributes)+"}"] = p.Sum
				}
			}
			for _, p := range points {
				found[m.Name+"{"+labels(p.Attributes)+"}"] = float64(p.Value)
			}
		}
	}
	return found
}

func TestMetricsCountCallsAndQueues(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		reader := sdkmetric.NewManualReader()
		rt := spawn(t, inMemory(config.Server{Name: "a", Limits: config.Limits{Concurrent: 1}}).
			WithTelemetry(nil, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		for i := range 50 {
			_, _ = rt.Call(t.Context(), fmt.Sprint("a__made_up_", i), nil)
		}
		for range 5 {
			startCall(t.Context(), rt, "a__sleep", args(`{"ms":1000}`))
		}
		time.Sleep(2500 * time.Millisecond)
		want := map[string]float64{
			"mcpvisor.calls{a__sleep,tools/call,ok,a}": 2, "mcpvisor.call.duration{a__sleep,tools/call,ok,a}": 1 + 2,
			"mcpvisor.calls{tools/call,not_sent}": 50, "mcpvisor.call.duration{tools/call,not_sent}": 0,
			"mcpvisor.calls.running{a}": 1, "mcpvisor.calls.queued{a}": 2,
			"mcpvisor.server.state{a,connected}": 1, "mcpvisor.server.restarts{a}": 0,
		}
		if got := series(t, reader); !maps.Equal(got, want) {
			t.Errorf("series = %v\nwant %v", got, want)
		}
	})
}

func TestMetricsFollowAServersLife(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		reader, server := sdkmetric.NewManualReader(), supervisortest.NewServer("a", "echo")
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server).WithTelemetry(nil, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		series(t, reader)
		server.Crash()
		time.Sleep(time.Second)
		_, err := rt.Disable(t.Context(), "a")
		mustDo(t, err)
		want := map[string]float64{
			"mcpvisor.server.state{a,disabled}": 1, "mcpvisor.server.restarts{a}": 1, "mcpvisor.calls.running{a}": 0, "mcpvisor.calls.queued{a}": 0,
		}
		if got := series(t, reader); !maps.Equal(got, want) {
			t.Errorf("series = %v\nwant %v", got, want)
		}
		if rt.Close(); len(series(t, reader)) > 0 {
			t.Errorf("a closed runtime reports %v", series(t, reader))
		}
	})
}

func TestACallRefusedAsBusyHasASpan(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tracers, spans := recordSpans()
		rt := spawn(t, inMemory(config.Server{Name: "a", Limits: config.Limits{Concurrent: 1, Queued: -1}}).WithTelemetry(tracers, nil))
		startCall(t.Context(), rt, "a__sleep", args(`{"ms":1000}`))
		_, _ = rt.Call(t.Context(), "a__echo", nil)
		if ended := spans.Ended(); len(ended) != 1 || ended[0].Status().Description != "not_sent" {
			t.Errorf("spans = %v", ended)
		}
	})
}

type panicsAtStart struct{ sdktrace.SpanProcessor }

func (panicsAtStart) OnStart(context.Context, sdktrace.ReadWriteSpan) { panic("staged") }

type panicsAtEnd struct{ *tracetest.SpanRecorder }

func (panicsAtEnd) OnEnd(sdktrace.ReadOnlySpan) { panic("staged") }

func TestAPanicInASpanProcessorCostsNoCall(t *testing.T) {
	for _, processor := range []sdktrace.SpanProcessor{panicsAtStart{}, panicsAtEnd{tracetest.NewSpanRecorder()}} {
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor))
		rt := spawn(t, inMemory(config.Server{Name: "a"}).WithTelemetry(tracers, nil))
		mustDo(t, receive(t, startCall(t.Context(), rt, "a__echo", nil).Reply()).Err)
	}
}
