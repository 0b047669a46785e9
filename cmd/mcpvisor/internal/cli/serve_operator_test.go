//go:build unix

package cli

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpvisor/mcpvisor/internal/testing/certtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestServeWithTLSAnAdminAddressAndTraces(t *testing.T) {
	has := func(what, got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s:\n%s", what, want, got)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	exports := make(chan string, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { exports <- describeExport(r) }))
	defer collector.Close()

	dir, pair, entry := t.TempDir(), certtest.New(t, time.Hour, "localhost"), testserver.Entry("a", testserver.Script{})
	server, err := json.Marshal(map[string]any{"command": []string{entry.Command}, "env": entry.Env})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "mcp.json"), fmt.Appendf(nil, `{"mcpServers": {"a": %s}}`, server), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "both.pem"), slices.Concat(pair.Cert, pair.Key), 0o600))
	cmd := exec.CommandContext(ctx, "mcpvisor", "serve", "-c", "mcp.json", "--http", ":0", "--tls-cert", "both.pem", "--admin", ":0")
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir,
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_EXPORTER_OTLP_HEADERS=x-team=blue", "OTEL_SERVICE_NAME=edge",
		"OTEL_BSP_SCHEDULE_DELAY=600000", // so that only the end of the process sends them
	}
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	log := bufio.NewScanner(stderr)
	admin, url := awaitLog(t, log, `http://127.0.0.1:\d+`), awaitLog(t, log, `https://localhost:\d+/mcp`)

	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pair.Pool()}}}
	defer web.CloseIdleConnections()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: web}, nil)
	must(t, err)
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "a__echo", Meta: mcp.Meta{"traceparent": "00-" + traceID + "-b7ad6b7169203331-01"}})
	must(t, err)
	must(t, session.Close())
	resp, err := web.Get(admin + "/metrics")
	must(t, err)
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	must(t, err)
	has("the metrics", string(metrics), `mcpvisor_tool_calls_total{outcome="ok",server="a",tool="a__echo"} 1`)

	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
	if len(exports) != 1 {
		t.Fatalf("the collector got %d exports", len(exports))
	}
	export := <-exports
	for _, want := range []string{
		"/v1/traces for blue", "service.name=edge", "SPAN_KIND_SERVER tools/call a__echo in " + traceID, "SPAN_KIND_CLIENT tools/call a__echo in " + traceID,
	} {
		has("the export", export, want)
	}
}

// describeExport reads an OTLP request, which has the wire format of TracesData.
func describeExport(r *http.Request) string {
	var data tracepb.TracesData
	body, _ := io.ReadAll(r.Body)
	if err := proto.Unmarshal(body, &data); err != nil {
		return err.Error()
	}
	lines := []string{r.URL.Path + " for " + r.Header.Get("X-Team")}
	for _, group := range data.GetResourceSpans() {
		for _, attr := range group.GetResource().GetAttributes() {
			lines = append(lines, attr.GetKey()+"="+attr.GetValue().GetStringValue())
		}
		for _, scope := range group.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				lines = append(lines, fmt.Sprintf("%s %s in %x", span.GetKind(), span.GetName(), span.GetTraceId()))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func TestWhichVariablesAskForTraces(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.test:4318 "
	for _, test := range [][2]string{
		{"", "false <nil>"},
		{"OTEL_SERVICE_NAME=edge", "false <nil>"},
		{endpoint, "true <nil>"},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector.test/v1/traces", "true <nil>"},
		{"OTEL_TRACES_EXPORTER=otlp", "true <nil>"},
		{endpoint + "OTEL_TRACES_EXPORTER=none", "false <nil>"},
		{endpoint + "OTEL_SDK_DISABLED=TRUE", "false <nil>"},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", `false the OTLP protocol is "grpc"`},
		{endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json", "true <nil>"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT=collector.test:4318", "false the OTLP endpoint must be a URL"},
	} {
		variables := map[string]string{}
		for pair := range strings.FieldsSeq(test[0]) {
			name, value, _ := strings.Cut(pair, "=")
			variables[name] = value
		}
		if got := fmt.Sprint(wantsTraces(func(name string) string { return variables[name] })); !strings.HasPrefix(got, test[1]) {
			t.Errorf("%s: got %s, want %s", test[0], got, test[1])
		}
	}
}
