package suspend

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"
)

// callOverhead stands for what any parked call holds, such as its goroutine's
// stack. With it, the limit of bytes also bounds the number of small results.
const callOverhead = 16 << 10

// errEnded means that a call ended just before it could be parked.
var errEnded = errors.New("the call has ended")

// Parked is a call that waits for the answer to one question.
type Parked[T any, Q Question, R any] struct {
	call     *Call[T, Q, R]
	token    string
	question Q
	admitted atomic.Bool

	// The table's lock guards these.
	expiry *time.Timer
	share  share
}

// First returns the Value of the request that started the call.
func (p *Parked[T, Q, R]) First() *T { return p.call.first.Value }

// Question returns what the call has asked. It may have been withdrawn since.
func (p *Parked[T, Q, R]) Question() Q { return p.question }

// Admit reports true the first time that it is called for this token. It is for
// a caller that lets one answer to each question past its own limits.
func (p *Parked[T, Q, R]) Admit() bool { return !p.admitted.Swap(true) }

// Resume spends the token, has answer settle the question, and waits as
// [Table.Start] does. If answer leaves the question open, it is asked again with
// a new token. Of all who resume a call at once, all but one get [ErrUnknownToken].
func (p *Parked[T, Q, R]) Resume(ctx context.Context, req Request[T], answer func(Q)) (Step[Q, R], error) {
	c := p.call
	if req.Owner != c.first.Owner || req.Subject != c.first.Subject || !c.table.unpark(p) {
		return Step[Q, R]{}, ErrUnknownToken
	}
	c.waiting.Store(req.Value)
	c.awaited.Store(true)
	answered := false
	defer func() {
		if !answered { // answer panicked, and no request will ever wait for the call
			c.cancel(nil)
		}
	}()
	answer(p.question)
	answered = true
	return c.wait(ctx, req.Limits)
}

// Abandon spends the token and cancels the call, unless it has been resumed.
func (p *Parked[T, Q, R]) Abandon() {
	if p.call.table.unpark(p) {
		p.call.cancel(nil)
	}
}

// park puts c in the table under a new token.
func (t *Table[T, Q, R]) park(c *Call[T, Q, R], q Q, limits Limits) (Step[Q, R], error) {
	owner := c.first.Owner
	p := &Parked[T, Q, R]{call: c, token: rand.Text(), question: q}
	p.share = share{owner: owner, limits: limits, bytes: callOverhead + c.first.Size + t.cfg.QuestionSize(q)}
	expires := time.Now().Add(t.cfg.TTL)

	// The +1 comes first, because the -1 may follow as soon as p is in the table.
	t.cfg.OnOpen(owner, +1)
	if err := t.insert(p); err != nil {
		t.cfg.OnOpen(owner, -1)
		return Step[Q, R]{}, err
	}
	return Step[Q, R]{Token: p.token, Question: q, Expires: expires}, nil
}

func (t *Table[T, Q, R]) insert(p *Parked[T, Q, R]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, running := t.running[p.call]; !running {
		return errEnded
	}
	if t.closed {
		return ErrClosed
	}
	if err := t.usage.take(&p.share); err != nil {
		return err
	}
	t.parked[p.token] = p
	p.call.parked = p
	t.goroutines.Add(1)
	p.expiry = time.AfterFunc(t.cfg.TTL, func() {
		defer t.goroutines.Done()
		p.Abandon()
	})
	return nil
}

// unpark takes p out of the table. It reports true to only one caller.
func (t *Table[T, Q, R]) unpark(p *Parked[T, Q, R]) bool {
	t.mu.Lock()
	if t.parked[p.token] != p {
		t.mu.Unlock()
		return false
	}
	delete(t.parked, p.token)
	p.call.parked = nil
	if p.expiry.Stop() {
		t.goroutines.Done()
	}
	wasOpen := p.share.open
	t.usage.give(&p.share)
	t.mu.Unlock()

	if wasOpen {
		t.cfg.OnOpen(p.share.owner, -1)
	}
	return true
}

// finish notes that c has ended. If it is parked, its result is kept if there is room.
func (t *Table[T, Q, R]) finish(c *Call[T, Q, R], resultSize int) {
	t.mu.Lock()
	delete(t.running, c)
	p := c.parked
	if p == nil {
		t.mu.Unlock()
		return
	}
	t.usage.closeQuestion(&p.share)
	if !t.usage.grow(&p.share, resultSize) {
		var none R
		c.result, c.err, c.dropped = none, nil, true
	}
	t.mu.Unlock()

	t.cfg.OnOpen(p.share.owner, -1)
}
