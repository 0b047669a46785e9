package gateway

import (
	"maps"
	"slices"
	"sync"
)

// table is a map for concurrent use. Its zero value is empty.
type table[K comparable, V any] struct {
	mu    sync.Mutex
	items map[K]V
}

// add reports false, and changes nothing, if the key is taken.
func (t *table[K, V]) add(key K, value V) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, taken := t.items[key]; taken {
		return false
	}
	if t.items == nil {
		t.items = map[K]V{}
	}
	t.items[key] = value
	return true
}

func (t *table[K, V]) get(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.items[key]
}

// take removes a value. Of all who try at once, only one gets it.
func (t *table[K, V]) take(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	value := t.items[key]
	delete(t.items, key)
	return value
}

// each calls f, without the lock, for the values that were there at the start.
func (t *table[K, V]) each(f func(V)) {
	t.mu.Lock()
	values := slices.Collect(maps.Values(t.items))
	t.mu.Unlock()
	for _, value := range values {
		f(value)
	}
}
