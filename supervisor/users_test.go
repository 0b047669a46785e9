package supervisor_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestGuaranteeUsersShareNoInstance(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		ann, bob := rt.User("ann"), rt.User("bob")
		if len(bob.Tools()) == 0 {
			t.Error("a user with no instance sees no tools")
		}
		wantText(t, ann, "peek", "0")
		c.wantAlive(t, 1) // she has taken the first
		wantText(t, bob, "peek", "0")
		c.wantAlive(t, 2)
		wantText(t, ann, "add", "1")
		wantText(t, bob, "peek", "0")
		wantText(t, &rt.View, "peek", "0")

		byHand := startCall(commands.WithOwner(t.Context(), ann.Owner()), rt, "s__peek", nil)
		if result, err := byHand.Wait(); err != nil || result.Text() != "1" {
			t.Errorf("a command with her as its owner gave %v, %v", result, err)
		}
		if result, _ := bob.Call(commands.WithOwner(t.Context(), ann.Owner()), "s__peek", nil); result.Text() != "0" {
			t.Error("a context overruled the view")
		}
		if own := bob.Instances(); len(own) != 1 || own[0].Owner.User != "bob" || own[0].Instance != 2 || len(rt.Instances()) != 3 {
			t.Errorf("he is shown %+v, of %d instances", own, len(rt.Instances()))
		}
		_, err := rt.User("").Call(t.Context(), "s__peek", nil)
		wantFailure(t, err, commands.ErrNotSent)
	})
}

func TestSessionsShareAnInstanceUntilOneWrites(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		one, two, three := rt.User("ann").Session("1"), rt.User("ann").Session("2"), rt.User("ann").Session("3")
		for _, s := range []*supervisor.View{one, two, three} {
			wantText(t, s, "peek", "0")
		}
		wantText(t, two, "add", "1")
		c.wantAlive(t, 1)
		wantText(t, one, "peek", "0")
		wantText(t, three, "peek", "0")
		wantText(t, two, "add", "2")
		c.wantAlive(t, 2)
		if status, _ := two.Status("s"); status.Owner != two.Owner() {
			t.Errorf("the instance is %+v's", status.Owner)
		}

		changes := one.WatchStatus(t.Context())
		for _, step := range []struct {
			ends  *supervisor.View
			alive int64
		}{{one, 2}, {three, 1}, {rt.User("ann"), 0}} {
			if err := step.ends.End(t.Context()); err != nil {
				t.Fatal(err)
			}
			c.wantAlive(t, step.alive)
		}
		for range changes {
		}
		wantEnd(t, &rt.View, commands.EndedBySession)
		wantText(t, two, "add", "1") // a session that has ended has nothing to lose
	})
}

func TestAReadThatWaitedDoesNotSeeAnotherSessionsWrite(t *testing.T) {
	withCounter(t, config.Server{Limits: config.Limits{Concurrent: 1}}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		send := func(session, tool, arguments string) *commands.CallTool {
			return startCall(commands.WithOwner(t.Context(), commands.Owner{Session: session}), rt, tool, []byte(arguments))
		}
		send("reader", "s__peek", `{"ms":1000}`)
		synctest.Wait()
		read := send("reader", "s__peek", `{}`)
		send("writer", "s__add", `{}`)
		if result, err := read.Wait(); err != nil || result.Text() != "0" {
			t.Errorf("the read gave %v, %v", result, err)
		}
		if status, _ := rt.Session("writer").Status("s"); status.Instance != 2 {
			t.Errorf("the writer is on instance %d", status.Instance)
		}
	})
}

func TestAStatelessServerIsSharedByAllWithTheSameEntry(t *testing.T) {
	withCounter(t, config.Server{Stateless: true}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		for i := range 300 {
			wantText(t, rt.User(fmt.Sprint(i)), "add", fmt.Sprint(i+1))
		}
		c.wantAlive(t, 1)
	})
	withCounter(t, config.Server{Stateless: true, Args: []string{"${user.id}.db"}}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		wantText(t, rt.User("ann").Session("1"), "add", "1")
		wantText(t, rt.User("ann").Session("2"), "add", "2")
		wantText(t, rt.User("ann"), "args", "ann.db")
		wantText(t, rt.User("bob"), "args", "bob.db")
		wantText(t, &rt.View, "args", "default.db")
		c.wantAlive(t, 3)
	})
}

func TestHooksLearnWhoseInstanceTheyPrepare(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := &counter{}
		rt := spawn(t, c.builder(config.Server{Stateless: true}).OnPrepare(func(ctx context.Context, s config.Server) (config.Server, error) {
			s.Args = []string{"key-of-" + commands.OwnerOf(ctx).User}
			return s, nil
		}))
		ann := rt.User("ann")
		if tools := ann.Tools(); len(tools) > 0 {
			t.Errorf("she is shown %d tools that were listed to another's key", len(tools))
		}
		if err := ann.Wait(t.Context()); err != nil || len(ann.Tools()) == 0 {
			t.Errorf("after Wait: %v, and %d tools", err, len(ann.Tools()))
		}
		wantText(t, ann, "args", "key-of-ann")
		wantText(t, &rt.View, "args", "key-of-")

		time.Sleep(time.Hour)
		c.wantAlive(t, 1)
		if len(ann.Tools()) == 0 {
			t.Error("her tools went with her idle instance")
		}
	})
}

func TestToolsThatAWriteBringsAreOnlyItsSessions(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		writer := rt.User("ann").Session("1")
		others := []*supervisor.View{rt.User("ann").Session("2"), rt.User("bob"), &rt.View}
		own, theirs := writer.WatchTools(t.Context()), others[1].WatchTools(t.Context())
		before := len(receive(t, own).Tools)
		receive(t, theirs)

		wantText(t, writer, "unlock", "")
		if after := len(receive(t, own).Tools); after != before+1 {
			t.Errorf("the writer has %d tools, after %d", after, before)
		}
		tools, err := registry.New(registry.Config{Policy: registry.AllowRegistered(), Source: writer.Source()})
		if err != nil {
			t.Fatal(err)
		}
		defer tools.Close()
		if _, err := tools.Invoke(t.Context(), "s__unlocked", nil); err != nil {
			t.Error(err)
		}
		for _, other := range others {
			if _, listed := other.Tool("s__unlocked"); listed || len(other.Tools()) != before {
				t.Errorf("%+v has %d tools", other.Owner(), len(other.Tools()))
			}
			_, err := other.Call(t.Context(), "s__unlocked", nil)
			wantFailure(t, err, commands.ErrUnknownTool)
		}
		synctest.Wait()
		if len(theirs) > 0 {
			t.Errorf("another user was told %+v", <-theirs)
		}
	})
}

func TestEqualListingsAreHeldOnce(t *testing.T) {
	withCounter(t, config.Server{Args: []string{"${user.id}"}}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, rt.User("ann"), "peek", "0")
		hers, ours := bridged(rt.User("ann")).Tools()["s"], bridged(&rt.View).Tools()["s"]
		if hers.Version != ours.Version || &hers.Tools[0] != &ours.Tools[0] {
			t.Error("two instances with the same tools have two lists")
		}
	})
}

func TestAChangeOfRootsClaimsAnInstanceAndIsPassedOn(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		one, two := rt.Session("1"), rt.Session("2")
		wantText(t, one, "roots", "file:///runtime")
		wantText(t, two, "roots", "file:///runtime")
		if err := one.SetRoots(t.Context(), "file:///one"); err != nil {
			t.Fatal(err)
		}
		wantText(t, one, "roots", "file:///one")
		c.wantAlive(t, 1)
		wantText(t, two, "roots", "file:///runtime")
		c.wantAlive(t, 2)

		if err := rt.SetRoots(t.Context(), "file:///new"); err != nil {
			t.Fatal(err)
		}
		wantText(t, two, "roots", "file:///new")
		wantText(t, one, "roots", "file:///one")
	})
}

func TestASubscriptionFollowsItsSessionAndTellsNoOther(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		reader, writer := rt.Session("reader"), rt.Session("writer")
		events := reader.WatchEvents(t.Context())
		if err := reader.Subscribe(t.Context(), "s", countURI); err != nil {
			t.Fatal(err)
		}
		wantText(t, writer, "add", "1")
		c.wantAlive(t, 2)
		if e := receive(t, events); e.Kind != commands.ResourceUpdated {
			t.Errorf("the move gave %+v", e)
		}
		wantText(t, writer, "add", "2")
		synctest.Wait()
		if len(events) > 0 {
			t.Errorf("the reader was told of the writer's instance: %+v", <-events)
		}
		time.Sleep(time.Hour)
		c.wantAlive(t, 1)
		wantText(t, reader, "add", "1")
		receive(t, events)
	})
	withCounter(t, config.Server{Stateless: true}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		ann, bob := rt.User("ann"), rt.User("bob")
		hers, his := ann.WatchEvents(t.Context()), bob.WatchEvents(t.Context())
		if err := ann.Subscribe(t.Context(), "s", countURI); err != nil {
			t.Fatal(err)
		}
		if err := bob.Unsubscribe(t.Context(), "s", countURI); err != nil {
			t.Fatal(err)
		}
		wantText(t, bob, "add", "1")
		synctest.Wait()
		if len(hers) != 1 || len(his) != 0 {
			t.Errorf("she has %d events and he has %d", len(hers), len(his))
		}
	})
}

func TestAnIdleSessionLosesItsInstanceUnlessItHasAClient(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		gone, connected := rt.User("ann"), rt.User("bob")
		ctx, disconnect := context.WithCancel(t.Context())
		connected.KeepAlive(ctx)
		for _, v := range []*supervisor.View{gone, connected, &rt.View} {
			wantText(t, v, "add", "1")
		}
		time.Sleep(29 * time.Minute)
		c.wantAlive(t, 3)
		time.Sleep(3 * time.Minute)
		c.wantAlive(t, 2)
		wantEnd(t, gone, commands.EndedByIdleness)

		time.Sleep(48 * time.Hour)
		disconnect()
		time.Sleep(29 * time.Minute)
		wantText(t, connected, "peek", "1")
		time.Sleep(32 * time.Minute)
		c.wantAlive(t, 1)
		wantRefusedWrite(t, gone)
	})
}

func TestAtALimitTheUsersLongestIdleInstanceMakesRoom(t *testing.T) {
	withCounter(t, config.Server{Limits: config.Limits{Instances: 2, TotalInstances: 3}}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		ann := rt.User("ann")
		wantText(t, rt.User("bob"), "add", "1")
		for _, session := range []string{"1", "2", "1", "3"} {
			time.Sleep(time.Second)
			if _, err := ann.Session(session).Call(t.Context(), "s__add", nil); err != nil {
				t.Fatal(err)
			}
		}
		c.wantAlive(t, 3)
		wantText(t, ann.Session("1"), "peek", "2")
		wantEnd(t, ann.Session("2"), commands.EndedByLimit)

		_, err := rt.User("eve").Call(t.Context(), "s__peek", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)

		// Neither a call nor a subscription is cut off.
		if err := ann.Session("1").Subscribe(t.Context(), "s", countURI); err != nil {
			t.Fatal(err)
		}
		long := startCall(commands.WithOwner(t.Context(), ann.Session("3").Owner()), rt, "s__add", args(`{"ms":1000}`))
		_, err = ann.Session("2").Call(t.Context(), "s__add", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
		if _, err := long.Wait(); err != nil {
			t.Fatal(err)
		}
		wantRefusedWrite(t, ann.Session("2"))
		wantText(t, rt.User("bob"), "peek", "1")
	})
}

func TestASecondInstanceThatCannotStartNamesShared(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, (&counter{onlyOne: true}).builder(config.Server{}))
		wantText(t, rt.User("ann"), "add", "1")
		_, err := rt.User("bob").Call(t.Context(), "s__peek", nil)
		if err == nil || !strings.Contains(err.Error(), "port is in use") || !strings.Contains(err.Error(), `"shared": true`) {
			t.Errorf("the second user got %v", err)
		}
	})
}

func TestAQuestionGoesToItsSessionOrUserAndNoFurther(t *testing.T) {
	withCounter(t, config.Server{Shared: true}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		ann := rt.User("ann")
		answer := func(v *supervisor.View, asks commands.Owner) {
			questions := v.Elicitations()
			go func() {
				if e := <-questions; e.Owner == asks {
					e.Decline()
				}
			}()
		}
		ours := rt.Elicitations()
		answer(ann, ann.Session("quiet").Owner())
		answer(ann.Session("own"), ann.Session("own").Owner())
		wantText(t, ann.Session("own"), "ask", "decline")
		wantText(t, ann.Session("quiet"), "ask", "decline")
		wantText(t, rt.User("bob"), "ask", "cancel")
		select {
		case e := <-ours:
			t.Errorf("the runtime was asked %+v", e)
		default:
		}
	})
}

// A legacy server on stdio does not say which call is asking.
func TestEachUserOfALegacyServerGetsTheirOwnQuestion(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("s", legacyScript(t)))
	const users = 6
	var calls, asked sync.WaitGroup
	asked.Add(users)
	for i := range users {
		name := fmt.Sprint("user", i)
		questions := rt.User(name).Elicitations()
		calls.Go(func() {
			e := receive(t, questions)
			asked.Done()
			asked.Wait() // all are open at once
			if e.Message != name {
				t.Errorf("%s was asked %q", name, e.Message)
			}
			e.Decline()
		})
		calls.Go(func() {
			if _, err := rt.User(name).Call(t.Context(), "s__ask", args(`{"text":%q}`, name)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

func TestOnASharedLegacyServerTwoUsersWithOneCallerIDAreTwoCallers(t *testing.T) {
	s := legacyScript(t)
	entry := testserver.Entry("s", s)
	entry.Shared = true
	rt := spawn(t, supervisor.MCP().WithServers(entry).OnElicitation(func(e *commands.Elicitation) { t.Errorf("the host was asked %+v", e) }))
	wrong := commands.OnElicitation(func(e *commands.Elicitation) { t.Errorf("a user was asked %+v", e) })
	startCall(commands.WithOwner(t.Context(), commands.Owner{User: "ann"}), rt, "s__sleep", args(`{"ms":600000}`), commands.AsCaller("chat"), wrong)
	eventually(t, "her call runs", func() bool { return len(s.Noted("tools/call")) == 1 })
	wantAnswer(t, startCall(commands.WithOwner(t.Context(), commands.Owner{User: "bob"}), rt, "s__ask", nil, commands.AsCaller("chat"), wrong), commands.Cancelled)
}

func TestAViewsStatusesAreOnlyItsOwn(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		ann, bob := rt.User("ann"), rt.User("bob")
		his := bob.WatchStatus(t.Context())
		wantText(t, ann, "add", "1")
		if _, err := ann.Restart(t.Context(), "s"); err != nil {
			t.Fatal(err)
		}
		wantText(t, bob, "peek", "0")
		var states []commands.State
		for synctest.Wait(); len(his) > 0; synctest.Wait() {
			states = append(states, (<-his).State)
		}
		if want := []commands.State{commands.Connected, commands.Idle, commands.Starting, commands.Connected}; !slices.Equal(states, want) {
			t.Errorf("he saw %v, want %v", states, want)
		}
	})
}

func TestAUsersOwnFolderIsMadeWhateverTheirID(t *testing.T) {
	dir := t.TempDir()
	entry := testserver.Entry("s", script(t))
	entry.Cwd = filepath.Join(dir, "${user.id}")
	rt := spawnServers(t, entry)
	for _, id := range []string{"ann", "../../etc"} {
		if _, err := rt.User(id).Call(t.Context(), "s__echo", nil); err != nil {
			t.Fatal(err)
		}
	}
	if made, _ := os.ReadDir(dir); len(made) != 3 || made[0].Name() != "ann" || made[1].Name() != "default" {
		t.Errorf("the folders are %v", made)
	}
}
