package supervisor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func TestOurOwnSettingsRestartNothing(t *testing.T) {
	for name, edit := range map[string]func(*config.Server){
		"time limits": func(s *config.Server) { s.Timeouts = config.Timeouts{Call: time.Hour, Idle: time.Hour} },
		"limits":      func(s *config.Server) { s.Limits.Concurrent = 2 },
		"filter":      func(s *config.Server) { s.Tools.Deny = []string{"write"} },
		"prefix":      func(s *config.Server) { s.Prefix = "b" },
		"marks":       func(s *config.Server) { s.Deferred, s.Lazy, s.Required, s.RetryIdempotent = true, true, true, true },
		"policy":      func(s *config.Server) { s.Restart.Policy = config.RestartNever },
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				entry := config.Server{Name: "a"}
				b, starts := counting(entry)
				rt := spawn(t, b)
				long := startCall(t.Context(), rt, "a__sleep", args(`{"ms":240000}`))
				edit(&entry)
				changed(t, "[] [a] []")(rt.SetServers(t.Context(), entry))
				mustEcho(t, rt, entry.WithDefaults().Prefix)
				if len(long.Reply()) > 0 || starts.Load() != 1 {
					t.Errorf("the call waited for the long one, or there were %d starts", starts.Load())
				}
			})
		})
	}
}

func TestNewTimeLimitsHoldForALiveServer(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "a"}
		rt := spawn(t, inMemory(entry))
		time.Sleep(time.Hour)
		entry.Timeouts = config.Timeouts{Call: time.Second, Idle: time.Minute}
		changed(t, "[] [a] []")(rt.SetServers(t.Context(), entry))
		synctest.Wait()
		wantStateNow(t, rt, "a", commands.Connected)
		_, err := rt.Call(t.Context(), "a__sleep", args(`{"ms":2000}`))
		wantFailure(t, err, commands.ErrOutcomeUnknown)
		time.Sleep(2 * time.Minute)
		wantStateNow(t, rt, "a", commands.Idle)

		entry.Timeouts.Idle = 0
		changed(t, "[] [a] []")(rt.SetServers(t.Context(), entry))
		wantStateNow(t, rt, "a", commands.Connected)
	})
}

func TestAFilterSetDuringTheStartHolds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context, s config.Server) (*mcp.Server, error) {
			backoff.Sleep(ctx, time.Second)
			return testserver.Factory(ctx, s)
		}
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", slow).WithStartWait(0))
		changed(t, "[] [a] []")(rt.SetServers(t.Context(), config.Server{Name: "a", Tools: config.ToolFilter{Deny: []string{"write"}}}))
		mustEcho(t, rt, "a")
		_, err := rt.Call(t.Context(), "a__write", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)
	})
}

func TestACallIsToldWhyAnOldProcessHoldsItUp(t *testing.T) {
	for name, lazy := range map[string]bool{"eager": false, "lazy": true} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				b, starts := counting(config.Server{Name: "a"})
				rt := spawn(t, b)
				long := startCall(t.Context(), rt, "a__sleep", args(`{"ms":240000}`))
				next := config.Server{Name: "a", Input: args(`1`), Lazy: lazy, Tools: config.ToolFilter{Deny: []string{"write"}}}
				rt.Commands() <- commands.NewSetServers(t.Context(), next)
				synctest.Wait()

				_, err := rt.Call(t.Context(), "a__echo", nil)
				wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
				explains := func(text string) bool { return strings.Contains(text, "old process") }
				if status := statusOf(t, rt, "a"); !explains(fmt.Sprint(err)) || !slices.ContainsFunc(status.Warnings, explains) {
					t.Errorf("the error is %q, and the warnings are %q", err, status.Warnings)
				}
				if _, listed := rt.Tool("a__write"); listed || starts.Load() != 1 {
					t.Errorf("the denied tool is listed: %v; %d starts", listed, starts.Load())
				}
				_, err = long.Wait()
				mustDo(t, err)
				mustEcho(t, rt, "a")
			})
		})
	}
}

func TestACallIsToldWhenARemovedServerHoldsUpItsSuccessor(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a", Timeouts: config.Timeouts{Stop: time.Hour}}))
		startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`))
		rt.Commands() <- commands.NewRemove(t.Context(), "a")
		synctest.Wait()
		rt.Commands() <- commands.NewAdd(t.Context(), config.Server{Name: "a"})
		_, err := rt.Call(t.Context(), "a__echo", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
	})
}

func TestAChangedRemoteServerIsServedBesideItsOldCalls(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("a", "echo")
		server.AddTool(&mcp.Tool{Name: "long"}, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			backoff.Sleep(ctx, time.Minute)
			return &mcp.CallToolResult{}, nil
		})
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server))
		long := startCall(t.Context(), rt, "a__long", nil)
		synctest.Wait()
		entry := server.Entry()
		entry.Headers = map[string]string{"X-Tenant": "another"}
		changed(t, "[] [a] []")(rt.SetServers(t.Context(), entry))
		mustCall(t, rt, "a__echo", nil)
		if len(long.Reply()) > 0 {
			t.Error("the new entry waited for the long call")
		}
		_, err := long.Wait()
		mustDo(t, err)
	})
}

func TestAServerThatHasRunOutlastsAnUpgrade(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege")
	}
	for _, missing := range []string{"program", "folder"} {
		t.Run(missing, func(t *testing.T) {
			dir, entry := t.TempDir(), testserver.Entry("a", script(t))
			mustDo(t, os.Symlink(entry.Command, filepath.Join(dir, "program")))
			mustDo(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
			entry.Command, entry.Cwd = filepath.Join(dir, "program"), filepath.Join(dir, "folder")
			rt := spawnServers(t, entry)

			path := filepath.Join(dir, missing)
			mustDo(t, os.Rename(path, path+".old"))
			killServer(t, rt, "a")
			waitStatus(t, rt, "a", func(s commands.Status) bool { return s.State == commands.Failed || !s.NextAttempt.IsZero() })
			mustDo(t, os.Rename(path+".old", path))
			mustEcho(t, rt, "a")
		})
	}
}

func TestAnEntryThatHasBecomeInvalidStillRestricts(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	file := filepath.Join(t.TempDir(), "mcp.json")
	write := func(extra string) {
		env, _ := json.Marshal(entry.Env)
		saveFile(t, file, fmt.Sprintf(`{"servers":{"s":{"command":%q,"env":%s%s}}}`, entry.Command, env, extra))
	}
	write("")
	rt := spawn(t, supervisor.MCP().FromJSONFiles(file))
	pid := statusOf(t, rt, "s").PID

	write(`,"denyTools":["write"],"args":["${NOT_SET_ANYWHERE}"]`)
	if _, err := rt.Reload(t.Context()); err == nil || statusOf(t, rt, "s").PID != pid {
		t.Fatalf("Reload: %v, with the status %+v", err, statusOf(t, rt, "s"))
	}
	mustEcho(t, rt, "s")
	_, err := rt.Call(t.Context(), "s__write", nil)
	wantFailure(t, err, commands.ErrUnknownTool)

	write(`,"sandboxEnabled":true,"sandbox":{"network":{"allowedDomains":["example.com"]}}`)
	_, _ = rt.Reload(t.Context())
	_, err = rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnavailable)
}
