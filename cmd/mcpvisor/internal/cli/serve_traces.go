package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/version"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// lastSpansWait is how long a collector can hold up the end of the process.
const lastSpansWait = 3 * time.Second

// traceFromEnvironment has b's runtime and its gateway traced, if the OTEL_* variables ask for that.
// flush sends the last spans, and belongs after the runtime's end.
//
// The variables are often set for all programs of a machine, so those that do not suit us stop only the traces.
func traceFromEnvironment(ctx context.Context, b *supervisor.Builder, log *zap.Logger) (flush func()) {
	provider, err := newTracerProvider(ctx, log)
	if err != nil {
		log.Warn("no traces are sent", zap.Error(err))
	}
	if provider == nil {
		return func() {}
	}
	b.WithTelemetry(provider, nil)
	log.Info("sending traces over OTLP")
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSpansWait)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not sent", zap.Error(err))
		}
	}
}

// newTracerProvider returns nil if no traces are wanted. The SDK and the exporter read the other variables themselves.
func newTracerProvider(ctx context.Context, log *zap.Logger) (*sdktrace.TracerProvider, error) {
	if wanted, err := wantsTraces(os.Getenv); !wanted {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing has failed", zap.Error(err)) }))
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	own := sdkresource.WithAttributes(attribute.String("service.name", "mcpvisor"), attribute.String("service.version", version.String()))
	described, err := sdkresource.New(ctx, own, sdkresource.WithTelemetrySDK(), sdkresource.WithFromEnv())
	if err != nil {
		otel.Handle(err) // the attributes that could be read are still there
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(described)), nil
}

// wantsTraces reports whether the variables ask for traces that we can send. The error says why we cannot.
func wantsTraces(getenv func(string) string) (bool, error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(getenv(name))) }
	forTraces := func(setting string) string {
		return cmp.Or(word("OTEL_EXPORTER_OTLP_TRACES_"+setting), word("OTEL_EXPORTER_OTLP_"+setting))
	}
	exporter, endpoint, protocol := word("OTEL_TRACES_EXPORTER"), forTraces("ENDPOINT"), forTraces("PROTOCOL")
	switch {
	case word("OTEL_SDK_DISABLED") == "true", exporter == "none", exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && !strings.Contains(exporter, "otlp"):
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and only otlp is supported", exporter)
	case protocol != "" && protocol != "http/protobuf" && protocol != "http/json":
		return false, fmt.Errorf("the OTLP protocol is %q: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and use the collector's HTTP port, usually 4318", protocol)
	case endpoint != "" && !isWebURL(endpoint): // the exporter would fall back to its default address
		return false, errors.New("the OTLP endpoint must be a URL such as http://collector:4318")
	}
	return true, nil
}

func isWebURL(raw string) bool {
	u, err := url.Parse(raw)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
