package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// patience bounds each wait of a test. It is long because only a failure waits it out.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	testserver.Main()
	goleak.VerifyTestMain(m)
}

// rig is a gateway on loopback, with its runtime, log and audit trail.
type rig struct {
	*gateway.Server
	rt     *supervisor.Runtime
	url    string // without /mcp
	http   *http.Client
	log    *observer.ObservedLogs
	audit  *trail
	cancel context.CancelFunc // ends the gateway's context
}

func spawn(t testing.TB, b *supervisor.Builder) *supervisor.Runtime {
	t.Helper()
	rt, err := gateway.Prepare(b).Spawn(t.Context())
	must(t, err)
	t.Cleanup(func() { rt.Close() })
	return rt
}

func serve(t testing.TB, cfg gateway.Config, servers ...config.Server) *rig {
	t.Helper()
	return serveRuntime(t, cfg, spawn(t, supervisor.MCP().WithServers(servers...)))
}

func serveRuntime(t testing.TB, cfg gateway.Config, rt *supervisor.Runtime, opts ...gateway.Option) *rig {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	r := &rig{rt: rt, log: logs, audit: &trail{}, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	if cfg.Audit == nil {
		cfg.Audit = &gateway.Audit{Writer: r.audit}
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	gw, err := gateway.NewServer(ctx, rt, cfg, append(opts, gateway.WithLogger(zap.New(core)), gateway.WithHTTPClient(r.http))...)
	must(t, err)
	web := httptest.NewServer(gateway.NewMux(gw))
	t.Cleanup(func() {
		gw.Close()
		r.http.CloseIdleConnections()
		web.Close()
	})
	r.Server, r.url, r.cancel = gw, web.URL, cancel
	return r
}

// Reconfigure keeps the rig's audit trail, unless cfg has its own.
func (r *rig) Reconfigure(cfg gateway.Config) error {
	if cfg.Audit == nil {
		cfg.Audit = &gateway.Audit{Writer: r.audit}
	}
	return r.Server.Reconfigure(cfg)
}

// get returns the status and body of a plain request.
func (r *rig) get(t testing.TB, path string) (int, string) {
	t.Helper()
	resp, err := r.http.Get(r.url + path)
	must(t, err)
	return resp.StatusCode, bodyOf(t, resp)
}

func bodyOf(t testing.TB, resp *http.Response) string {
	t.Helper()
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return string(body)
}

// awaitMetric waits for a line of /metrics.
func (r *rig) awaitMetric(t testing.TB, line string) {
	t.Helper()
	eventually(t, line, func() bool {
		_, body := r.get(t, "/metrics")
		return strings.Contains(body, "\n"+line+"\n")
	})
}

func (r *rig) logged(words string) bool {
	for _, entry := range r.log.All() {
		if strings.Contains(fmt.Sprint(entry.Message, entry.ContextMap()), words) {
			return true
		}
	}
	return false
}

// trail is an audit log that can be broken.
type trail struct {
	mu     sync.Mutex
	data   bytes.Buffer
	broken bool
}

func (tr *trail) Write(b []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.broken {
		tr.data.Write(b[:3])
		return 3, errors.New("disk /dev/secret is full")
	}
	return tr.data.Write(b)
}

func (tr *trail) setBroken(broken bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.broken = broken
}

// calls returns "caller server tool outcome" for each whole record of a call.
func (tr *trail) calls() (calls []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for line := range bytes.Lines(tr.data.Bytes()) {
		var r struct{ Event, Caller, Server, Tool, Outcome string }
		if json.Unmarshal(line, &r) == nil && r.Event == "call" {
			calls = append(calls, strings.Join([]string{r.Caller, r.Server, r.Tool, r.Outcome}, " "))
		}
	}
	return calls
}

func script(t testing.TB, legacy bool, modes ...testserver.Mode) testserver.Script {
	return testserver.Script{Legacy: legacy, Modes: modes, Journal: filepath.Join(t.TempDir(), "journal")}
}

func scripted(name string) config.Server { return testserver.Entry(name, testserver.Script{}) }

// shared gives all clients one instance of a server.
func shared(server config.Server) config.Server {
	server.Shared = true
	return server
}

func onSDK(name string) config.Server {
	return testserver.Entry(name, testserver.Script{Modes: []testserver.Mode{testserver.OnSDK}})
}

func era(legacy bool) string {
	if legacy {
		return "legacy"
	}
	return "modern"
}

// forEachClient runs a test for clients of both eras on both transports.
func forEachClient(t *testing.T, test func(*testing.T, dialing)) {
	for _, d := range []dialing{{}, {legacy: true}, {stdio: true}, {legacy: true, stdio: true}} {
		t.Run(d.String(), func(t *testing.T) { test(t, d) })
	}
}

// forEachPair also runs it for servers of both eras.
func forEachPair(t *testing.T, test func(t *testing.T, d dialing, legacyServer bool)) {
	forEachClient(t, func(t *testing.T, d dialing) {
		for _, legacy := range []bool{false, true} {
			t.Run(era(legacy)+" server", func(t *testing.T) { test(t, d, legacy) })
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t testing.TB, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %s:\n%s", what, want, got)
	}
}

func lacks(t testing.TB, what, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%s has %s:\n%s", what, unwanted, got)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}
