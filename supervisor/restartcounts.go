package supervisor

import "maps"

// maxRemovedCounts bounds the removed servers whose restarts are remembered by name.
const maxRemovedCounts = 256

// restartCounts holds the restarts of each server that has had any.
type restartCounts map[string]int

// Restarts returns, by server, how many attempts have followed a failure since the runtime
// began. Unlike [commands.Status.Restarts], a count covers all instances, and outlasts them and
// the server's entry. After hundreds of servers have been removed, theirs are added up under "".
func (rt *Runtime) Restarts() map[string]int {
	b := rt.board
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
