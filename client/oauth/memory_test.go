package oauth

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

func TestTheMemoryStoreUpdatesAKeyAtATime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		store, ctx, key := NewMemoryStore(), t.Context(), Key{Server: "a"}
		var updates sync.WaitGroup
		for range 10 {
			updates.Go(func() {
				_ = store.Update(ctx, key, func(old []byte) []byte {
					time.Sleep(time.Minute)
					return append(old, 'x')
				})
			})
		}
		synctest.Wait()

		hurried, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		erase := func([]byte) []byte { return nil }
		if err := store.Update(hurried, Key{Server: "b"}, erase); err != nil {
			t.Errorf("another key is held up: %v", err)
		}
		if err := store.Update(hurried, key, erase); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait for the busy key ended with %v", err)
		}
		updates.Wait()
		if data, _ := store.Load(ctx, key); len(data) != 10 {
			t.Errorf("ten updates left %q", data)
		}

		_ = store.Update(ctx, key, erase)
		if s := store.(*memoryStore); len(s.records)+len(s.updating) > 0 {
			t.Errorf("an empty store holds %v and %v", s.records, s.updating)
		}
	})
}
