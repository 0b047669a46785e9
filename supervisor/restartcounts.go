package supervisor

import "maps"

// maxRemovedCounts bounds the removed servers whose restarts are remembered by name.
const maxRemovedCounts = 256

// restartCounts holds the restarts of each server that has had any.
type restartCounts map[string]int

// Restarts implements [bridge.View].
func (v bridgeView) Restarts() map[string]int {
	b := v.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	counts := map[string]int{}
	for name := range b.entries {
		counts[name] = 0
	}
	maps.Copy(counts, b.restarts)
	return counts
}

// countRestarts ignores a negative n, which comes of a row that counts anew. The caller holds the lock for writing.
func (b *board) countRestarts(server string, n int) {
	if n <= 0 {
		return
	}
	if b.restarts == nil {
		b.restarts = restartCounts{}
	}
	b.restarts[server] += n
	if len(b.restarts) <= len(b.entries)+maxRemovedCounts {
		return
	}
	for name, count := range b.restarts {
		if name != "" && b.entries[name] == nil {
			b.restarts[""] += count
			delete(b.restarts, name)
		}
	}
}
