//go:build interop && unix

package interop_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// sigkill kills a stdio server's own process, and returns the tree that it led.
func (h host) sigkill(t *testing.T, server string) []int {
	t.Helper()
	status := h.status(server)
	if status.PID <= 0 {
		t.Fatalf("%s is %s, with no process to kill", server, status.State)
	}
	tree := append(descendants(status.PID), status.PID)
	check(t, syscall.Kill(status.PID, syscall.SIGKILL))
	return tree
}

func TestCrashes(t *testing.T) {
	h := newWorld(t).spawn(t, supervisor.MCP().RequireAll())
	h.call(t, "memory__create_entities", entity)
	catalogue := h.Tools()

	for _, s := range servers {
		probe := s.name + "__" + s.probe
		remote := h.http[s.name]
		if remote == nil {
			t.Run(s.name+"/next call", func(t *testing.T) {
				tree := h.sigkill(t, s.name)
				wantText(t, h.call(t, probe, s.args), s.want)
				wantEqual(t, h.status(s.name).Restarts, 1)
				wantGone(t, tree)
			})
			continue
		}
		t.Run(s.name+"/call when it is back", func(t *testing.T) {
			remote.kill()
			remote.start(t)
			wantText(t, h.call(t, probe, s.args), s.want)
		})
		t.Run(s.name+"/call while it is down", func(t *testing.T) {
			callWhileDown := func() (*commands.Result, error) {
				remote.kill()
				call := h.begin(t, probe, s.args)
				receive(t, h.WatchStatus(t.Context()), func(c commands.StatusChange) bool {
					return c.Server == s.name && c.State == commands.Restarting
				})
				remote.start(t)
				return call.Wait()
			}
			res, err := callWhileDown()
			// The call can take a pooled connection before net/http has read its end.
			// Its outcome is then rightly unknown, so the step is tried once more.
			if errors.Is(err, commands.ErrOutcomeUnknown) {
				res, err = callWhileDown()
			}
			check(t, err)
			wantText(t, res.Text(), s.want)
		})
	}

	t.Run("the server behind npx", func(t *testing.T) {
		launcher := h.status("memory").PID
		if launcher <= 0 {
			t.Fatal("npx is not running")
		}
		below := descendants(launcher)
		if len(below) == 0 {
			t.Fatal("npx has no child")
		}
		changes := h.WatchStatus(t.Context())
		check(t, syscall.Kill(below[len(below)-1], syscall.SIGKILL))
		receive(t, changes, func(c commands.StatusChange) bool { return c.Server == "memory" && c.State == commands.Restarting })
		wantText(t, h.call(t, "memory__read_graph", `{}`), "digs tunnels")
		wantGone(t, append(below, launcher))
	})

	for _, server := range []string{"everything", "everything-http", "everything-sse"} {
		t.Run(server+"/killed while it asks", func(t *testing.T) {
			check(t, h.Subscribe(bounded(t), server, document))
			call := h.begin(t, server+"__trigger-elicitation-request", `{}`)
			question := h.question(t, server)
			if remote := h.http[server]; remote != nil {
				remote.kill()
				remote.start(t)
			} else {
				h.sigkill(t, server)
			}
			_, err := call.Wait()
			if !errors.Is(err, commands.ErrOutcomeUnknown) {
				t.Errorf("the call in flight: %v", err)
			}
			wantWithdrawn(t, question)

			// The loss is told once. A broken HTTP response does not prove that
			// the session is gone, so there the next write may be the one to tell.
			if server == "everything-http" && !errors.Is(err, commands.ErrStateLost) {
				_, err = h.begin(t, server+"__toggle-subscriber-updates", `{}`).Wait()
			}
			if !errors.Is(err, commands.ErrStateLost) {
				t.Errorf("got %v, want the loss of state", err)
			}

			// The new process has the subscription, and its questions come through.
			events := h.WatchEvents(t.Context())
			h.call(t, server+"__toggle-subscriber-updates", `{}`)
			receive(t, events, func(e commands.Event) bool { return e.Kind == commands.ResourceUpdated && e.Server == server })
			everythingForm(t, h, server)
		})
	}

	wantEqual(t, toolNames(h.Tools()), toolNames(catalogue))
}

func toolNames(tools []commands.Tool) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}
