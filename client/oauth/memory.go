package oauth

import (
	"bytes"
	"context"
	"sync"
)

// NewMemoryStore returns a [Store] that lasts as long as the process. Any number
// of Authorizers may share it.
func NewMemoryStore() Store {
	return &memoryStore{records: map[Key][]byte{}, updating: map[Key]chan struct{}{}}
}

type memoryStore struct {
	mu      sync.Mutex
	records map[Key][]byte
	// updating has a channel for each Update that runs, which is closed at its end.
	updating map[Key]chan struct{}
}

func (s *memoryStore) Load(_ context.Context, key Key) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.records[key]), nil
}

func (s *memoryStore) Update(ctx context.Context, key Key, change func([]byte) []byte) error {
	old, err := s.lock(ctx, key)
	if err != nil {
		return err
	}
	defer s.unlock(key)
	data := change(old)

	s.mu.Lock()
	defer s.mu.Unlock()
	if data == nil {
		delete(s.records, key)
	} else {
		s.records[key] = bytes.Clone(data)
	}
	return nil
}

// lock waits until no other Update of key runs, and returns a copy of its record.
func (s *memoryStore) lock(ctx context.Context, key Key) ([]byte, error) {
	for {
		s.mu.Lock()
		done, busy := s.updating[key]
		if !busy {
			s.updating[key] = make(chan struct{})
			old := bytes.Clone(s.records[key])
			s.mu.Unlock()
			return old, nil
		}
		s.mu.Unlock()

		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *memoryStore) unlock(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.updating[key])
	delete(s.updating, key)
}
