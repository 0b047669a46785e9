package pace

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

func system(isBusy bool) System {
	return System{Busy: func(trees []int) map[int]bool {
		busy := map[int]bool{}
		for _, tree := range trees {
			busy[tree] = isBusy
		}
		return busy
	}}
}

// lastBegin returns how long the last of 20 starts has waited for one of 4 turns.
func lastBegin(t *testing.T, s System, each time.Duration) (longest time.Duration) {
	p, began := New(4, s), time.Now()
	var mu sync.Mutex
	var starts sync.WaitGroup
	for pid := range 20 {
		starts.Go(func() {
			start, _ := p.Begin(t.Context())
			defer start.End()
			start.Launched(pid + 1)
			mu.Lock()
			longest = max(longest, time.Since(began))
			mu.Unlock()
			time.Sleep(each)
		})
	}
	starts.Wait()
	return longest
}

func TestTurns(t *testing.T) {
	for name, c := range map[string]struct {
		busy       bool
		each, wait time.Duration
	}{
		"busy starts go four at a time":   {true, time.Second, 4 * time.Second},
		"waiting starts hold up nobody":   {false, time.Hour, 0},
		"spinning starts lose their turn": {true, time.Hour, 4 * longestTurn},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				if got := lastBegin(t, system(c.busy), c.each); got < c.wait || got > c.wait+100*time.Millisecond {
					t.Errorf("the last waited %v, want about %v", got, c.wait)
				}
			})
		})
	}
}

func TestThoseInLineCanGiveUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := New(1, system(true))
		holder, _ := p.Begin(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var line sync.WaitGroup
		for range 2 {
			line.Go(func() {
				if _, err := p.Begin(ctx); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
			})
		}
		line.Wait()
		holder.End()
		if _, err := p.Begin(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestTheLimitDoesNotCountTheWaitForACore(t *testing.T) {
	for starvedShare, want := range map[float64]time.Duration{0: 30 * time.Second, 0.5: time.Minute, 0.99: 2 * time.Minute} {
		bubble.Test(t, func(t *testing.T) {
			began, tooSlow := time.Now(), errors.New("too slow")
			starved := func(int) time.Duration { return time.Duration(starvedShare * float64(time.Since(began))) }
			start, _ := New(1, System{Starved: starved}).Begin(t.Context())
			ctx, cancel := start.Limit(t.Context(), 30*time.Second, tooSlow)
			defer cancel()
			<-ctx.Done()
			if got := time.Since(began).Round(time.Second); got != want || !errors.Is(context.Cause(ctx), tooSlow) {
				t.Errorf("starved for %v of the time, it ended after %v with %v", starvedShare, got, context.Cause(ctx))
			}
		})
	}
}
