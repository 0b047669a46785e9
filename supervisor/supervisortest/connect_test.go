package supervisortest_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

// productionFile has settings to keep, and much that only a real process can have.
const productionFile = `{"mcpServers": {"bank": {
	"command": "no-such-program", "env": {"KEY": "${UNSET_IN_TESTS}"}, "limits": {"memory": "1GiB"}, "protocol": "2024-11-05",
	"prefix": "money", "denyTools": ["close"], "callTimeout": "7s"
}}}`

var productionEntry = config.Server{
	Name: "bank", URL: "https://bank.invalid/sse", Headers: map[string]string{"Authorization": "Bearer real"},
	Prefix: "money", Tools: config.ToolFilter{Deny: []string{"close"}}, Timeouts: config.Timeouts{Call: 7 * time.Second},
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func spawn(t *testing.T, b *supervisor.Builder) *supervisor.Runtime {
	t.Helper()
	rt, err := b.Spawn(t.Context())
	must(t, err)
	t.Cleanup(func() { rt.Close() })
	return rt
}

func save(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAFakeKeepsTheProductionEntrysSettings(t *testing.T) {
	type connect func(*supervisor.Builder) *supervisor.Builder
	for name, start := range map[string]func(*testing.T, connect) *supervisor.Runtime{
		"a file before Connect": func(t *testing.T, connect connect) *supervisor.Runtime {
			return spawn(t, connect(supervisor.MCP().FromJSON([]byte(productionFile))))
		},
		"an entry and a client after Connect": func(t *testing.T, connect connect) *supervisor.Runtime {
			return spawn(t, connect(supervisor.MCP()).WithServers(productionEntry).WithHTTPClient(&http.Client{Transport: &tripwire{}}))
		},
		"a server in memory": func(t *testing.T, connect connect) *supervisor.Runtime {
			return spawn(t, connect(supervisor.MCP()).WithServers(productionEntry).RegisterInMemoryServer("bank", testserver.Factory))
		},
		"a hook that gives the address": func(t *testing.T, connect connect) *supervisor.Runtime {
			fromVault := func(context.Context, config.Server) (config.Server, error) {
				return config.Server{Command: "no-such-program"}, nil
			}
			return spawn(t, connect(supervisor.MCP().WithServers(productionEntry)).OnPrepare(fromVault))
		},
		"Reload": func(t *testing.T, connect connect) *supervisor.Runtime {
			path := save(t, filepath.Join(t.TempDir(), "mcp.json"), `{"mcpServers": {}}`)
			rt := spawn(t, connect(supervisor.MCP().FromJSONFiles(path)))
			save(t, path, productionFile)
			_, err := rt.Reload(t.Context())
			must(t, err)
			return rt
		},
		"Add": func(t *testing.T, connect connect) *supervisor.Runtime {
			rt := spawn(t, connect(supervisor.MCP()))
			_, err := rt.Add(t.Context(), productionEntry)
			must(t, err)
			if _, err := rt.Add(t.Context(), productionEntry); err == nil {
				t.Error("it was added twice")
			}
			_, err = rt.Reload(t.Context())
			must(t, err)
			return rt
		},
		"SetServers": func(t *testing.T, connect connect) *supervisor.Runtime {
			rt := spawn(t, connect(supervisor.MCP()))
			_, err := rt.SetServers(t.Context(), productionEntry)
			must(t, err)
			return rt
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				bank := supervisortest.NewServer("bank", "pay", "close")
				bank.Wrap(func(next http.Handler) http.Handler {
					return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if r.Header.Get("Authorization") != "" {
							t.Error("the fake was sent production's credentials")
						}
						next.ServeHTTP(w, r)
					})
				})
				rt := start(t, func(b *supervisor.Builder) *supervisor.Builder { return supervisortest.Connect(b, bank) })
				if tools := rt.Tools(); len(tools) != 1 || tools[0].Name != "money__pay" {
					t.Fatalf("the tools are %v, and the statuses %v", tools, rt.Statuses())
				}
				bank.Hang()
				defer bank.Resume()
				began := time.Now()
				_, err := rt.Call(t.Context(), "money__pay", nil)
				if took := time.Since(began); !errors.Is(err, commands.ErrTimeout) || took != 7*time.Second {
					t.Errorf("after %v: %v", took, err)
				}
			})
		})
	}
}

func TestAFakeGoesWithItsEntry(t *testing.T) {
	path := save(t, filepath.Join(t.TempDir(), "mcp.json"), productionFile)
	b := supervisortest.Connect(supervisor.MCP().FromJSONFiles(path), supervisortest.NewServer("bank", "close"))
	rt := spawn(t, supervisortest.Connect(b, supervisortest.NewServer("spare", "echo")))
	save(t, path, `{"mcpServers": {}}`)
	_, err := rt.Reload(t.Context())
	must(t, err)
	if tools := rt.Tools(); len(tools) != 1 || tools[0].Name != "spare__echo" {
		t.Errorf("the tools are %v", tools)
	}
}

func TestAFakeOfAnEntryForEachUserIsSoToo(t *testing.T) {
	bank := supervisortest.NewServer("bank", "pay")
	entry := config.Server{Name: "bank", Command: "no-such-program", Args: []string{"${user.id}.db"}}
	rt := spawn(t, supervisortest.Connect(supervisor.MCP().WithServers(entry), bank))
	ann := rt.User("ann")
	if tools := ann.Tools(); len(tools) != 0 {
		t.Errorf("ann sees another user's listing: %v", tools)
	}
	bank.RequireLogin()
	_, err := ann.Authenticate(t.Context(), "bank")
	must(t, err)
	_, err = ann.Call(t.Context(), "bank__pay", nil)
	must(t, err)
}

// tripwire counts each way in which a runtime can reach for a real server.
type tripwire struct{ trips atomic.Int64 }

func (w *tripwire) trip() error {
	w.trips.Add(1)
	return errors.New("a real server was wanted")
}

func (w *tripwire) RoundTrip(*http.Request) (*http.Response, error) { return nil, w.trip() }

func TestNoOtherServerRuns(t *testing.T) {
	var wire tripwire
	ctx := t.Context()
	process := func(name string) config.Server { return config.Server{Name: name, Command: "no-such-program"} }
	off := process("off")
	off.Disabled = true
	path := save(t, filepath.Join(t.TempDir(), "mcp.json"), `{"mcpServers": {}}`)
	rt := spawn(t, supervisortest.Connect(supervisor.MCP().WithServers(process("before"), off)).
		FromJSONFiles(path).WithServers(config.Server{Name: "remote", URL: "https://remote.invalid/mcp"}).
		RegisterInMemoryServer("memory", func(context.Context, config.Server) (*mcp.Server, error) { return nil, wire.trip() }).
		RegisterTransport("socket", func(context.Context, config.Server) (mcp.Transport, error) { return nil, wire.trip() }).
		OnPrepare(func(context.Context, config.Server) (config.Server, error) { return config.Server{}, wire.trip() }).
		WithHTTPClient(&http.Client{Transport: &wire}))

	wantStopped := func(what string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "supervisortest.Allow") {
			t.Errorf("%s: %v", what, err)
		}
	}
	wantAllStopped := func(count int) {
		t.Helper()
		statuses := rt.Statuses()
		if len(statuses) != count {
			t.Errorf("the statuses are %v", statuses)
		}
		for _, status := range statuses {
			wantStopped(status.Server, status.Cause)
		}
	}
	_, err := rt.Enable(ctx, "off")
	wantStopped("Enable", err)
	_, err = rt.Restart(ctx, "before")
	wantStopped("Restart", err)
	_, err = rt.Authenticate(ctx, "remote")
	wantStopped("Authenticate", err)
	_, err = rt.Add(ctx, process("added"))
	wantStopped("Add", err)
	must(t, rt.Session("s").UseEntries(ctx, process("remote")))
	_, err = rt.Session("s").ListPrompts(ctx, "remote")
	wantStopped("UseEntries", err)
	save(t, path, productionFile)
	_, err = rt.Reload(ctx)
	must(t, err)
	wantAllStopped(6)
	_, err = rt.SetServers(ctx, process("set"))
	must(t, err)
	wantAllStopped(3) // registered servers stay
	_, err = supervisortest.Connect(supervisor.MCP().WithServers(process("needed")).RequireAll()).Spawn(ctx)
	wantStopped("Spawn", err)
	if trips := wire.trips.Load(); trips != 0 {
		t.Errorf("real servers were wanted %d times", trips)
	}
}

func TestAllowedServersRunAsTheyAre(t *testing.T) {
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return testserver.SDK() }, &mcp.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	b := supervisor.MCP().WithServers(config.Server{Name: "web", URL: web.URL}).RegisterInMemoryServer("memory", testserver.Factory)
	supervisortest.Allow(b, "web")
	supervisortest.Connect(b, supervisortest.NewServer("fake", "echo"))
	rt := spawn(t, supervisortest.Allow(b, "memory").RequireAll())
	for tool, want := range map[string]string{"web__echo": "hi", "memory__echo": "hi", "fake__echo": `{"text":"hi"}`} {
		res, err := rt.Call(t.Context(), tool, []byte(`{"text":"hi"}`))
		if err != nil || res.Text() != want {
			t.Errorf("%s: %v, %v", tool, res, err)
		}
	}
}
