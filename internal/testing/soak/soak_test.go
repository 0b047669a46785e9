//go:build soak && linux

package soak

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

var seed = flag.Uint64("seed", 0, "the seed of the faults; 0 picks one")

func TestMain(m *testing.M) {
	testserver.Main()
	serveNotesIfAsked()
	os.Exit(m.Run())
}

func pickSeed(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d", *seed)
}

// plan is the size of a run. Each round has one kill.
type plan struct {
	rounds, callsPerRound int
	limit                 time.Duration
}

func TestSoak(t *testing.T) {
	p := plan{rounds: 1000, callsPerRound: 1000, limit: 8 * time.Minute}
	if testing.Short() {
		p = plan{rounds: 100, callsPerRound: 300, limit: 2 * time.Minute}
	}
	pickSeed(t)

	// A small run first, so that what a process sets up only once is not taken for a leak.
	warmUp := newStorm(t, plan{rounds: 10, callsPerRound: 100, limit: time.Minute})
	warmUp.start()
	warmUp.rage()
	warmUp.stop()

	s := newStorm(t, p)
	before := measure(t)
	s.start()
	running := measure(t)
	start := time.Now()
	s.rage()
	took := time.Since(start)
	s.wantAllWell()
	stillRunning := settle(t, "after the faults", running, 2<<20)
	s.stop()
	after := settle(t, "after Close", before, 512<<10)

	s.audit()
	t.Logf("%d kills, %d freezes and %d reloads in %v", s.kills, s.freezes, s.reloads, took.Round(time.Second))
	t.Logf("before Spawn:     %v", before)
	t.Logf("after Spawn:      %v", running)
	t.Logf("after the faults: %v", stillRunning)
	t.Logf("after Close:      %v", after)
}
