// Package bubble runs tests under testing/synctest in a way that the race detector survives.
//
// Go 1.26 runs all of a bubble's timers on one context of the detector. A timer that is
// already due fires on the thread that receives from it, so two threads can use that context
// at once, and the detector then crashes (https://go.dev/issue/78156). With the detector on,
// bubbles therefore get one thread. It finds races without running them in parallel.
package bubble

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is [synctest.Test].
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer OneThread()()
	synctest.Test(t, test) //nolint:forbidigo // this is the one place
}

var limit struct {
	sync.Mutex
	holders int // parallel tests can overlap
	before  int // the number of threads before the first of them
}

// OneThread is for a test whose bubbles a library makes. If the race
// detector is on, the process has one thread until release is called.
func OneThread() (release func()) {
	if !detectsRaces() {
		return func() {}
	}
	limit.Lock()
	defer limit.Unlock()
	if limit.holders == 0 {
		limit.before = runtime.GOMAXPROCS(1)
	}
	limit.holders++
	return func() {
		limit.Lock()
		defer limit.Unlock()
		limit.holders--
		if limit.holders == 0 {
			runtime.GOMAXPROCS(limit.before)
		}
	}
}

var detectsRaces = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})
