// Package table is a map for concurrent use.
package table

import (
	"maps"
	"slices"
	"sync"
)

// Table maps keys to values. Its zero value is empty. A missing key gives the zero value.
type Table[K comparable, V any] struct {
	mu    sync.Mutex
	items map[K]V
}

// Add reports false, and changes nothing, if the key is taken.
func (t *Table[K, V]) Add(key K, value V) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, taken := t.items[key]; taken {
		return false
	}
	t.set(key, value)
	return true
}

// Set adds or replaces a value.
func (t *Table[K, V]) Set(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set(key, value)
}

func (t *Table[K, V]) set(key K, value V) {
	if t.items == nil {
		t.items = map[K]V{}
	}
	t.items[key] = value
}

// Get returns a value.
func (t *Table[K, V]) Get(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.items[key]
}

// Take removes a value. Of all who try at once, only one gets it.
func (t *Table[K, V]) Take(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	value := t.items[key]
	delete(t.items, key)
	return value
}

// Values returns the present values, in no order.
func (t *Table[K, V]) Values() []V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.items))
}
