package supervisor

import (
	"context"
	"errors"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/spans"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	stateKey   = attribute.Key("mcpvisor.state")
	outcomeKey = attribute.Key("mcpvisor.outcome")
)

// telemetry holds the instruments. Those of a provider that was not given are nil.
type telemetry struct {
	tracer   trace.Tracer
	calls    metric.Int64Counter
	duration metric.Float64Histogram
	gauges   metric.Registration
}

func newTelemetry(rt *Runtime) (*telemetry, error) {
	if rt.tracers == nil && rt.meters == nil {
		return nil, nil
	}
	t := &telemetry{}
	if rt.tracers != nil {
		t.tracer = rt.tracers.Tracer(spans.Scope)
	}
	if rt.meters == nil {
		return t, nil
	}
	meter := rt.meters.Meter(spans.Scope)
	var errs [7]error
	t.calls, errs[0] = meter.Int64Counter("mcpvisor.calls", metric.WithDescription("Calls that have ended."))
	t.duration, errs[1] = meter.Float64Histogram("mcpvisor.call.duration", metric.WithUnit("s"),
		metric.WithDescription("Time from taking a call to its reply."),
		metric.WithExplicitBucketBoundaries(0.001, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300))
	var restarts, state, queued, running metric.Int64Observable
	restarts, errs[2] = meter.Int64ObservableCounter("mcpvisor.server.restarts", metric.WithDescription("Attempts that followed a failure."))
	state, errs[3] = meter.Int64ObservableGauge("mcpvisor.server.state", metric.WithDescription("How many instances of a server are in a state."))
	queued, errs[4] = meter.Int64ObservableGauge("mcpvisor.calls.queued", metric.WithDescription("Calls that wait for a server."))
	running, errs[5] = meter.Int64ObservableGauge("mcpvisor.calls.running", metric.WithDescription("Calls in flight."))
	t.gauges, errs[6] = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, totals := range rt.board.totalsByEntry() {
			name := spans.Server.String(totals.server)
			server := metric.WithAttributes(name)
			o.ObserveInt64(restarts, totals.restarts, server)
			o.ObserveInt64(queued, totals.queued, server)
			o.ObserveInt64(running, totals.running, server)
			for in, count := range totals.states {
				o.ObserveInt64(state, count, metric.WithAttributes(name, stateKey.String(string(in))))
			}
		}
		return nil
	}, restarts, state, queued, running)
	return t, errors.Join(errs[:]...)
}

// entryTotals sums up the rows of an entry.
type entryTotals struct {
	server                    string
	restarts, queued, running int64
	states                    map[commands.State]int64
}

func (b *board) totalsByEntry() (all []entryTotals) {
	b.eachEntry(commands.Owner{}, func(e *entry, plain *session) {
		totals := entryTotals{server: e.name, restarts: int64(b.restarts[e.name]), states: map[commands.State]int64{}}
		for _, r := range e.rows {
			running := r.actor.load.running.Load()
			totals.running += running
			totals.queued += max(0, r.actor.load.admitted.Load()-running)
			totals.states[r.status.State]++
		}
		if len(e.rows) == 0 {
			totals.states[e.stateFor(plain)] = 1
		}
		all = append(all, totals)
	})
	return all
}

func (t *telemetry) close() {
	if t != nil && t.gauges != nil {
		_ = t.gauges.Unregister()
	}
}

// callTrace is a job's part of the telemetry.
type callTrace struct {
	start time.Time
	span  trace.Span
}

func (t *callTrace) taken() { t.start = time.Now() }

// startSpan starts the job's span. The host's span processors run here and in record,
// so the manager calls neither.
func (j *job) startSpan() {
	t := j.rt.telemetry
	if t == nil || t.tracer == nil || j.trace.span != nil {
		return
	}
	name := j.method
	if j.tool != nil && !j.guessed {
		name += " " + j.name
	}
	_ = guard.Run(j.rt.log, "the tracer", func() {
		j.ctx, j.trace.span = t.tracer.Start(j.ctx, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(j.trace.start))
	})
}

// record takes the job's error, if it has failed.
func (j *job) record(outcome commands.Outcome, err error) {
	if t := j.rt.telemetry; t != nil {
		j.startSpan() // if no actor took it
		_ = guard.Run(j.rt.log, "telemetry", func() { t.record(j, outcome, err) })
	}
}

// record leaves out names that callers made up, so that they cannot multiply the series.
func (t *telemetry) record(j *job, outcome commands.Outcome, err error) {
	attrs := append(make([]attribute.KeyValue, 0, 4), spans.Method.String(j.method), outcomeKey.String(string(outcome)))
	if j.actor != nil {
		attrs = append(attrs, spans.Server.String(j.actor.name))
		if j.tool != nil && !j.guessed {
			attrs = append(attrs, spans.Tool.String(j.name))
		}
	}
	if span := j.trace.span; span != nil {
		span.SetAttributes(attrs...)
		j.endSpan(outcome, err)
	}
	if t.calls != nil {
		set := metric.WithAttributeSet(attribute.NewSet(attrs...))
		t.calls.Add(j.ctx, 1, set)
		t.duration.Record(j.ctx, time.Since(j.trace.start).Seconds(), set)
	}
}

// endSpan adds what a span has beyond the attributes of the metrics.
func (j *job) endSpan(outcome commands.Outcome, err error) {
	span := j.trace.span
	if j.tool != nil {
		span.SetAttributes(spans.ExecuteTool)
	}
	if j.method == wire.GetPrompt && j.actor != nil {
		span.SetName(j.method + " " + j.name)
		span.SetAttributes(spans.Prompt.String(j.name))
	}
	if outcome != commands.OutcomeOK {
		errorType := string(outcome)
		if refusal, ok := errors.AsType[*commands.ServerError](err); ok && outcome == commands.OutcomeServerError {
			errorType = strconv.FormatInt(refusal.Code, 10)
			span.SetAttributes(spans.StatusCode.String(errorType))
		}
		span.SetAttributes(spans.ErrorType.String(errorType))
		span.SetStatus(codes.Error, string(outcome))
	}
	span.End()
}

// TracerProvider implements [bridge.View].
func (v bridgeView) TracerProvider() trace.TracerProvider { return v.rt.tracers }

// traceContext returns the W3C trace context of ctx as members of _meta.
func traceContext(ctx context.Context) []byte {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	object, _ := jsonx.Marshal(map[string]string(carrier)) // strings always encode
	return object[1 : len(object)-1]
}
