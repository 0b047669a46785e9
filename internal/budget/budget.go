// Package budget bounds the bytes that something may hold.
package budget

import "sync/atomic"

// Budget counts bytes against a limit. It is safe for concurrent use.
type Budget struct {
	limit, held atomic.Int64
	// whole is a budget that this one is a share of, or nil.
	whole *Budget
}

// New returns a budget of limit bytes. What it holds also counts against whole, which may be nil.
func New(limit int, whole *Budget) *Budget {
	b := &Budget{whole: whole}
	b.SetLimit(limit)
	return b
}

// SetLimit changes the limit. What is held stays so.
func (b *Budget) SetLimit(limit int) { b.limit.Store(int64(limit)) }

// Limit returns the limit.
func (b *Budget) Limit() int { return int(b.limit.Load()) }

// Held returns how many bytes are taken.
func (b *Budget) Held() int { return int(b.held.Load()) }

// Take holds n more bytes, which the caller must give back. It reports false,
// and holds nothing, if they do not fit.
func (b *Budget) Take(n int) bool {
	// A refusal never shows in the count, or a large one could make a small request fail beside it.
	for {
		held := b.held.Load()
		if held+int64(n) > b.limit.Load() {
			return false
		}
		if b.held.CompareAndSwap(held, held+int64(n)) {
			break
		}
	}
	if b.whole != nil && !b.whole.Take(n) {
		b.held.Add(-int64(n))
		return false
	}
	return true
}

// Force is Take for bytes that are in memory already, such as a server's result.
// It may go past the limit, and Take then fails until enough is given back.
func (b *Budget) Force(n int) {
	for ; b != nil; b = b.whole {
		b.held.Add(int64(n))
	}
}

// Give returns bytes that Take or Force has held.
func (b *Budget) Give(n int) { b.Force(-n) }
