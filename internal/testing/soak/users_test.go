//go:build soak && linux

package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	users           = 4
	sessionsPerUser = 4
)

// crowd is one runtime with more sessions than its limits have instances for.
type crowd struct {
	*testing.T
	rt       *supervisor.Runtime
	journals map[string]string // by server

	mu                             sync.Mutex
	told                           map[string][]int // by session, the calls that failed with ErrStateLost
	calls, succeeded, busy, evicts int
}

func TestSoakWithUsers(t *testing.T) {
	kills := 500
	if testing.Short() {
		kills = 50
	}
	pickSeed(t)
	newCrowd(t).work(5) // so that what a process sets up only once is not taken for a leak

	before := measure(t)
	c := newCrowd(t)
	c.work(kills)
	c.audit()
	c.told, c.rt = nil, nil
	t.Logf("before Spawn: %v", before)
	t.Logf("after Close:  %v", settle(t, "after Close", before, 512<<10))
}

func newCrowd(t *testing.T) *crowd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	c := &crowd{T: t, journals: map[string]string{}, told: map[string][]int{}}
	b := supervisor.MCP().RequireAll()
	for name, protocol := range map[string]string{"modern": "2026-07-28", "legacy": "2025-11-25"} {
		c.journals[name] = filepath.Join(t.TempDir(), name)
		b.WithServers(config.Server{
			Name: name, Command: self, Protocol: protocol,
			Env:     map[string]string{journalVariable: c.journals[name], "GORACE": "atexit_sleep_ms=0"},
			Limits:  config.Limits{Instances: 2, TotalInstances: 2*users - 1},
			Restart: config.Restart{MinDelay: 5 * time.Millisecond, MaxDelay: 100 * time.Millisecond, StableAfter: time.Second},
		})
	}
	if c.rt, err = b.Spawn(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c
}

// work runs the sessions until so many instances have been killed, and closes the runtime.
func (c *crowd) work(kills int) {
	defer c.rt.Close()
	ctx, stop := context.WithTimeout(c.Context(), 5*time.Minute)
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer stop()
	for i := range users * sessionsPerUser {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		sessions.Go(func() {
			for generation := 0; ctx.Err() == nil; generation++ {
				c.converse(ctx, random, c.rt.User(fmt.Sprint("u", i%users)).Session(fmt.Sprint("s", i, ".", generation)))
			}
		})
	}
	random := rand.New(rand.NewPCG(0, *seed))
	for kills > 0 && !c.Failed() && backoff.Sleep(ctx, 100*time.Millisecond) {
		instances := c.rt.Instances()
		if len(instances) > 0 && signalChild(instances[random.IntN(len(instances))].PID, syscall.SIGKILL) {
			kills--
		}
	}
	if ctx.Err() != nil {
		c.Errorf("stopped with %d kills to go", kills)
	}
}

// converse is one session at one server: bursts of calls, with pauses in which it can be evicted, and then its End.
func (c *crowd) converse(ctx context.Context, random *rand.Rand, v *supervisor.View) {
	server := []string{"modern", "legacy"}[random.IntN(2)]
	firstWrite := random.IntN(100) // until then it can share an instance
	for n := 0; n < 400 && ctx.Err() == nil; n++ {
		tool := "__peek"
		if n >= firstWrite && n%2 == 0 {
			tool = "__add"
		}
		if busy := c.call(v, server+tool, n); busy || random.IntN(40) == 0 {
			backoff.Sleep(ctx, time.Duration(random.IntN(300))*time.Millisecond)
		}
	}
	if err := v.End(context.Background()); err != nil {
		c.Errorf("ending %+v: %v", v.Owner(), err)
	}
}

func (c *crowd) call(v *supervisor.View, tool string, n int) (busy bool) {
	owner := v.Owner()
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	arguments := fmt.Appendf(nil, `{"user":%q,"session":%q,"number":%d}`, owner.User, owner.Session, n)
	reply, ok := exchange(ctx, c.rt, commands.NewCallTool(commands.WithOwner(context.Background(), owner), tool, arguments))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	switch {
	case !ok:
		c.Errorf("call %d of %+v got no reply", n, owner)
	case reply.Err == nil:
		c.succeeded++
		if writers := reply.Value.Text(); writers != "" && writers != owner.Session {
			c.Errorf("call %d of %+v saw the writes of %s", n, owner, writers)
		}
	case errors.Is(reply.Err, commands.ErrStateLost):
		c.told[owner.Session] = append(c.told[owner.Session], n)
		server, _, _ := strings.Cut(tool, "__")
		if status, _ := v.Status(server); status.LastEnd != nil && status.LastEnd.Reason == commands.EndedByLimit {
			c.evicts++
		}
	case errors.Is(reply.Err, commands.ErrBusy):
		c.busy++
		return true
	case !errors.Is(reply.Err, commands.ErrUnavailable):
		c.Errorf("call %d of %+v: %v", n, owner, reply.Err)
	}
	return false
}

// audit checks the journals: each process had one user and one writer, and no
// session wrote to two processes without an ErrStateLost in between.
func (c *crowd) audit() {
	type write struct {
		process string
		number  int
	}
	userOf, writerOf, lastWrite, moves := map[string]string{}, map[string]string{}, map[string]write{}, 0
	for _, path := range c.journals {
		journal, err := os.ReadFile(path)
		if err != nil {
			c.Fatal(err)
		}
		for line := range strings.Lines(string(journal)) {
			var process, tool, user, session string
			var n int
			if _, err := fmt.Sscan(line, &process, &tool, &user, &session, &n); err != nil {
				c.Fatalf("journal line %q: %v", line, err)
			}
			userOf[process] = cmp.Or(userOf[process], user)
			if tool == "add" {
				writerOf[process] = cmp.Or(writerOf[process], session)
			}
			if userOf[process] != user || cmp.Or(writerOf[process], session) != session {
				c.Fatalf("%q ran in a process of user %s and writer %s", line, userOf[process], writerOf[process])
			}
			if tool != "add" {
				continue
			}
			if last, wrote := lastWrite[session]; wrote && last.process != process {
				moves++
				if !slices.ContainsFunc(c.told[session], func(told int) bool { return last.number <= told && told < n }) {
					c.Fatalf("%q ran on a blank server unannounced, after %+v", line, last)
				}
			}
			lastWrite[session] = write{process, n}
		}
	}
	c.Logf("%d calls: %d succeeded, %d busy; %d processes; %d sessions wrote", c.calls, c.succeeded, c.busy, len(userOf), len(lastWrite))
	c.Logf("%d writes followed a loss, and %d losses were evictions", moves, c.evicts)
	if c.succeeded < c.calls*8/10 || c.evicts == 0 || moves == 0 {
		c.Error("the run proves too little")
	}
}
