package login

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	// A store cannot list its keys, so logins are kept under a fixed set of them.
	// That lets any replica count them, and clear away what a dead one has left.
	shardCount  = 32
	maxPerShard = 64
	// pollEvery is how often a shard is read while a login in it waits.
	pollEvery = 100 * time.Millisecond
)

// shard is one record in the store.
type shard struct {
	number int
	store  oauth.Store
	key    oauth.Key
	log    *zap.Logger

	// polled is the last reading that a poll made, which began at polledAt. It must not be changed.
	mu       sync.Mutex
	polled   *record
	polledAt time.Time
}

func (s *shard) loadBytes(ctx context.Context) ([]byte, error) {
	return guard.Call(ctx, s.log, "the token store", func() ([]byte, error) { return s.store.Load(ctx, s.key) })
}

func (s *shard) load(ctx context.Context) (*record, error) {
	data, err := s.loadBytes(ctx)
	if err != nil {
		return nil, fmt.Errorf("token store: %w", err)
	}
	return decode(data)
}

// update runs change under the store's lock, and keeps its changes even if it returns an error.
func (s *shard) update(ctx context.Context, change func(*record) error) error {
	var changeErr, storeErr error
	apply := func(data []byte) []byte {
		r, err := decode(data)
		if err != nil {
			storeErr = err
			return data
		}
		changeErr = change(r)
		return r.encode()
	}
	var writeErr error
	panicked := guard.Run(s.log, "the token store", func() { writeErr = s.store.Update(ctx, s.key, apply) })
	if err := cmp.Or(panicked, writeErr, storeErr); err != nil {
		return fmt.Errorf("token store: %w", err)
	}
	return changeErr
}

// poll waits a moment, and returns a reading of the record that began after the
// call did. All who wait on the shard share such readings.
func (s *shard) poll(ctx context.Context) (*record, error) {
	called := time.Now()
	select {
	case <-time.After(pollEvery):
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.polledAt.After(called) {
		return s.polled, nil
	}
	began := time.Now()
	r, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	s.polled, s.polledAt = r, began
	return r, nil
}

// await returns the login with this id once it is ready or done, or [ErrEnded] if it goes away.
func (s *shard) await(ctx context.Context, id string, ready func(*entry) bool) (*entry, error) {
	for {
		r, err := s.poll(ctx)
		if err != nil {
			return nil, err
		}
		switch e := r.withID(id); {
		case e == nil:
			return nil, ErrEnded
		case e.Done || ready(e):
			return e, nil
		}
	}
}

// sweep removes what has expired. It takes the store's lock only if something has.
func (s *shard) sweep(ctx context.Context) error {
	data, err := s.loadBytes(ctx)
	if err != nil {
		return err
	}
	r, err := decode(data)
	if err != nil || bytes.Equal(r.encode(), data) {
		return err
	}
	return s.update(ctx, func(*record) error { return nil })
}
