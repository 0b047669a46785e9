// Package backoff spaces out retries.
package backoff

import (
	"context"
	"time"
)

// Delay returns first, doubled n times, and at most limit.
func Delay(first, limit time.Duration, n int) time.Duration {
	for ; n > 0 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Reopen runs stream, a long-lived subscription, again whenever it returns
// true, until ctx ends. A stream that keeps ending early is tried ever more slowly.
func Reopen(ctx context.Context, stream func() (again bool)) {
	const first, limit = 100 * time.Millisecond, 30 * time.Second
	for n := 0; ; n++ {
		opened := time.Now()
		if !stream() {
			return
		}
		if time.Since(opened) > limit {
			n = 0
		}
		if !Sleep(ctx, Delay(first, limit, n)) {
			return
		}
	}
}
