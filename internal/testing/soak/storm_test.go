//go:build soak && linux

package soak

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	servers = 20
	callers = 64
)

// storm is one runtime under calls and faults.
type storm struct {
	*testing.T
	plan
	rt      *supervisor.Runtime
	random  *rand.Rand
	scripts []testserver.Script
	entries []config.Server
	// outcomes has a place for each call from the start, so that it is not taken for a leak.
	outcomes []outcome

	kills, freezes, reloads int
}

func newStorm(t *testing.T, p plan) *storm {
	s := &storm{
		T: t, plan: p, random: rand.New(rand.NewPCG(*seed, 0)),
		outcomes: make([]outcome, p.rounds*p.callsPerRound),
	}
	dir := t.TempDir()
	for i := range servers {
		name := fmt.Sprint("s", i)
		script := testserver.Script{
			Legacy: i%2 == 1, Journal: filepath.Join(dir, name),
			Modes: [][]testserver.Mode{nil, {testserver.OnSDK}, {testserver.Helper}, {testserver.StrayIDs}, {testserver.SingleThreaded}}[i%5],
		}
		entry := testserver.Entry(name, script)
		entry.Timeouts = config.Timeouts{Call: time.Second, Probe: 1500 * time.Millisecond, Stop: 100 * time.Millisecond}
		entry.Restart = config.Restart{MinDelay: 5 * time.Millisecond, MaxDelay: 100 * time.Millisecond, StableAfter: time.Second}
		entry.RetryIdempotent = i%3 == 0
		s.scripts, s.entries = append(s.scripts, script), append(s.entries, entry)
	}
	return s
}

func (s *storm) start() {
	rt, err := supervisor.MCP().WithServers(s.entries...).RequireAll().Spawn(s.Context())
	if err != nil {
		s.Fatal(err)
	}
	s.rt = rt
	s.Cleanup(s.stop)
	// A daemon may never read these, and they must cost it bounded memory.
	rt.WatchStatus(context.Background())
	rt.WatchEvents(context.Background())
}

func (s *storm) stop() {
	if s.rt != nil {
		s.rt.Close()
		s.rt = nil
	}
}

// rage hands out the calls, with faults between them, and returns when all have ended.
func (s *storm) rage() {
	ctx, cancel := context.WithTimeout(s.Context(), s.limit)
	defer cancel()
	var running sync.WaitGroup
	numbers := make(chan int)
	for caller := range callers {
		running.Go(func() {
			for n := range numbers {
				// Two servers each, or all callers would soon be waiting for a frozen one.
				s.outcomes[n] = s.call(ctx, s.entries[(caller+rand.IntN(2))%servers].Name, n)
			}
		})
	}
	for n := 0; n < len(s.outcomes) && ctx.Err() == nil && !s.Failed(); n++ {
		if n%s.callsPerRound == s.callsPerRound/2 {
			s.strike(ctx, &running)
		}
		numbers <- n
	}
	close(numbers)
	running.Wait()
	if ctx.Err() != nil || s.Failed() {
		s.Fatalf("stopped after %d kills (%v); statuses: %+v", s.kills, ctx.Err(), s.rt.Statuses())
	}
}

// strike kills a server, and at times freezes or reloads another.
func (s *storm) strike(ctx context.Context, running *sync.WaitGroup) {
	if s.signalAny(ctx, syscall.SIGKILL) {
		s.kills++
	}
	if s.random.IntN(10) == 0 && s.signalAny(ctx, syscall.SIGSTOP) {
		s.freezes++
	}
	if s.random.IntN(5) == 0 {
		s.reloads++
		i, removeFirst := s.random.IntN(servers), s.random.IntN(4) == 0
		next := slices.Clone(s.entries)
		next[i].Env = maps.Clone(next[i].Env)
		next[i].Env["GENERATION"] = fmt.Sprint(s.reloads)
		running.Go(func() {
			var steps []*commands.SetServers
			if removeFirst {
				steps = append(steps, commands.NewSetServers(context.Background(), slices.Delete(slices.Clone(next), i, i+1)...))
			}
			for _, step := range append(steps, commands.NewSetServers(context.Background(), next...)) {
				if reply, ok := exchange(ctx, s.rt, step); !ok || reply.Err != nil {
					s.Errorf("a reload: replied %v, with %v", ok, reply.Err)
				}
			}
		})
	}
}

// signalAny signals a random server that has a process. It fails only if ctx ends.
func (s *storm) signalAny(ctx context.Context, signal syscall.Signal) bool {
	for ctx.Err() == nil {
		status, _ := s.rt.Status(s.entries[s.random.IntN(servers)].Name)
		if signalChild(status.PID, signal) {
			return true
		}
		backoff.Sleep(ctx, time.Millisecond)
	}
	return false
}

// wantAllWell checks that every server comes back by itself.
func (s *storm) wantAllWell() {
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	for _, entry := range s.entries {
		for {
			_, err := s.rt.Call(ctx, entry.Name+"__echo", nil)
			if err == nil {
				break
			}
			if !backoff.Sleep(ctx, 10*time.Millisecond) {
				s.Fatalf("server %s did not come back: %v", entry.Name, err)
			}
		}
	}
}
