package supervisor_test

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

// What must not pass from one session to another while instances change hands.

func TestAReadInFlightDoesNotSeeAnotherSessionsChange(t *testing.T) {
	changes := map[string]func(*testing.T, *supervisor.View){
		"write": func(t *testing.T, v *supervisor.View) { wantText(t, v, "add", "1") },
		"roots": func(t *testing.T, v *supervisor.View) {
			mustDo(t, v.SetRoots(t.Context(), "file:///own"))
			wantText(t, v, "roots", "file:///own")
		},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
				reader, writer := rt.Session("reader"), rt.Session("writer")
				wantText(t, writer, "peek", "0")
				read := startCall(commands.WithOwner(t.Context(), reader.Owner()), rt, "s__peek", args(`{"ms":1000}`))
				change(t, writer)
				if status, _ := writer.Status("s"); status.Instance != 2 {
					t.Errorf("the change was made on instance %d, beside the read", status.Instance)
				}
				_, err := read.Wait()
				mustDo(t, err)
			})
		})
	}
}

func TestASubscriberThatMustMoveDoesNotEvictTheWriter(t *testing.T) {
	withCounter(t, config.Server{Limits: config.Limits{Instances: 1}}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		reader, writer := rt.Session("reader"), rt.Session("writer")
		mustDo(t, reader.Subscribe(t.Context(), "s", countURI))
		wantText(t, writer, "add", "1")
		wantText(t, writer, "add", "2")

		// Once there is room, the subscription goes on with no call of its session's.
		events := reader.WatchEvents(t.Context())
		mustDo(t, writer.End(t.Context()))
		time.Sleep(2 * time.Minute)
		receive(t, events)
		c.wantAlive(t, 1)
	})
}

func TestAnUpdateReachesOnlyThoseWhoSubscribedToItOrItsParent(t *testing.T) {
	withCounter(t, config.Server{Stateless: true}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		for uri, want := range map[string]int{countURI: 1, "test://": 1, "test://cou": 0} {
			user := rt.User(uri)
			mustDo(t, user.Subscribe(t.Context(), "s", uri))
			events := user.WatchEvents(t.Context())
			defer func() {
				if len(events) != want {
					t.Errorf("the subscriber of %s has %d events", uri, len(events))
				}
			}()
		}
		wantText(t, rt.User("writer"), "add", "1")
		synctest.Wait()
	})
}

func TestANewFirstInstanceDoesNotShowTheRuntimesOwnListing(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, &rt.View, "unlock", "")
		time.Sleep(time.Second)
		_, err := rt.SetServers(t.Context(), config.Server{Name: "s", Stateless: true, Lazy: true})
		mustDo(t, err)
		if _, listed := rt.User("ann").Tool("s__unlocked"); listed {
			t.Error("she is shown a tool that another's write has brought")
		}
	})
}

func TestAListingThatFollowsAUsersCallIsNotShownToOthers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("s")
		server.AddTool(&mcp.Tool{Name: "sign_in"}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			server.AddTool(&mcp.Tool{Name: "private"}, nil) // as if for the cookie that this call sets
			return &mcp.CallToolResult{}, nil
		})
		entry := server.Entry()
		entry.Timeouts.Idle = time.Minute
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server).WithServers(entry).WithRoots("file:///runtime"))
		time.Sleep(2 * time.Minute) // so that only her connection lists again

		ann, bob := rt.User("ann"), rt.User("bob")
		_, err := ann.Restart(t.Context(), "s") // which gives her one of her own
		mustDo(t, err)
		_, err = ann.Call(t.Context(), "s__sign_in", nil)
		mustDo(t, err)
		time.Sleep(10 * time.Second)
		mustDo(t, bob.SetRoots(t.Context())) // so that he cannot be a guest
		_, hers := ann.Tool("s__private")
		_, his := bob.Tool("s__private")
		if !hers || his {
			t.Errorf("the tool is listed for her: %v, and for him: %v", hers, his)
		}
	})
}

func TestALoweredLimitHoldsFromTheNextNewInstance(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		for _, session := range []string{"1", "2", "3", "4"} {
			wantText(t, rt.Session(session), "add", "1")
		}
		_, err := rt.SetServers(t.Context(), config.Server{Name: "s", Limits: config.Limits{Instances: 2}})
		mustDo(t, err)
		wantText(t, rt.Session("5"), "add", "1")
		c.wantAlive(t, 2)
	})
}

func TestARemovedServerStaysRemovedForAGuestWhoIsRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("s", "echo")
		var refuse atomic.Bool
		server.Wrap(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !refuse.Load() || r.Header.Get("Mcp-Name") != "echo" {
					next.ServeHTTP(w, r)
					return
				}
				time.Sleep(time.Second)
				w.Header().Set("WWW-Authenticate", "Bearer")
				w.WriteHeader(http.StatusUnauthorized)
			})
		})
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server))
		refuse.Store(true)
		call := startCall(commands.WithOwner(t.Context(), commands.Owner{User: "ann"}), rt, "s__echo", json.RawMessage(`{}`))
		synctest.Wait()
		_, err := rt.SetServers(t.Context())
		mustDo(t, err)
		_, err = call.Wait()
		wantFailure(t, err, commands.ErrNotSent)
		changes := rt.WatchStatus(t.Context())
		synctest.Wait()
		if len(changes) > 0 {
			t.Errorf("a watcher is shown %+v", <-changes)
		}
	})
}

func TestARemovedServerLeavesNoRecordUnlessItWasWrittenTo(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, &rt.View, "peek", "0")
		_, err := rt.Remove(t.Context(), "s")
		mustDo(t, err)
		if left := rt.Records(); left != 0 {
			t.Errorf("%d records are left", left)
		}
	})
}

func TestAServerWithNoInstanceEndsAsStopped(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, rt.User("ann"), "add", "1")
		changes := rt.User("bob").WatchStatus(t.Context())
		rt.Close()
		var last commands.StatusChange
		for last = range changes {
		}
		if last.State != commands.Stopped {
			t.Errorf("its last state is %q", last.State)
		}
	})
}
