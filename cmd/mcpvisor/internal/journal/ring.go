// Package journal keeps what servers have lately said and which calls were lately
// made, in bounded memory, for the commands logs and history.
package journal

// ring holds the newest items that fit a number of items and of bytes.
type ring[T interface{ size() int }] struct {
	items []T // oldest first
	bytes int
}

func (r *ring[T]) add(item T, maxItems, maxBytes int) {
	r.items = append(r.items, item)
	r.bytes += item.size()
	for len(r.items) > maxItems || r.bytes > maxBytes {
		var none T
		r.bytes -= r.items[0].size()
		r.items[0] = none
		r.items = r.items[1:]
	}
}
