package transport

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxBatch is a pipe's capacity. What waits behind it can still be recalled.
	maxBatch = 64 << 10
	// maxPosted bounds the notifications and replies that wait for a server
	// that does not read. Requests are bounded by their callers, and cancellations by
	// the requests that were written.
	maxPosted = 1024
)

var errNotReading = errors.New("the server is not reading its input")

// writeQueue queues messages for a byte stream, so that no sender ever blocks, and
// remembers where in the stream each request ended.
type writeQueue struct {
	waiting       *queue.Queue[outgoing]
	moreMayFollow atomic.Bool

	mu     sync.Mutex // makes leaving the queue and getting a place in the stream one step
	posted int        // how many that wait count towards maxPosted
	length int64      // of the stream, with the batch being written
	// Once the stream's reader is gone, ended is set and consumed is how much it read.
	ended    bool
	consumed int64
}

// outgoing is a request, or else an encoded notification or reply.
type outgoing struct {
	request *Request
	encoded []byte
	counted bool // towards maxPosted
}

func newWriteQueue() *writeQueue { return &writeQueue{waiting: queue.New[outgoing]()} }

func (q *writeQueue) Send(r *Request) {
	q.moreMayFollow.Store(r.MoreMayFollow)
	q.waiting.Put(outgoing{request: r})
}

func (q *writeQueue) Post(_ context.Context, m Message) error {
	item := outgoing{encoded: m.Append(nil), counted: m.Method != wire.Cancelled}
	q.mu.Lock()
	defer q.mu.Unlock()
	if item.counted {
		if q.posted >= maxPosted {
			return errNotReading
		}
		q.posted++
	}
	q.waiting.Put(item)
	return nil
}

func (q *writeQueue) Recall(r *Request) (sent bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.end == 0 {
		q.waiting.Edit(func(waiting []outgoing, _ bool) []outgoing {
			return slices.DeleteFunc(waiting, func(m outgoing) bool { return m.request == r })
		})
		return false
	}
	return !q.ended || r.within(q.consumed)
}

// unread reports whether r is still queued, or among the bytes that wait in the pipe.
func (q *writeQueue) unread(r *Request, inPipe func() int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	// A batch that is still being written counts as read, but for what is in the pipe.
	return r.end == 0 || !r.within(q.length-int64(inPipe()))
}

// within reports whether a server that has read the first consumed bytes of the stream
// can act on r. It may do so before it has read the newline, but not before the last brace.
func (r *Request) within(consumed int64) bool { return consumed >= r.end-1 }

// end notes that the reader is gone, and how much it has read.
func (q *writeQueue) end(consumed int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.consumed, q.ended = consumed, true
}

// writeTo writes the queue to w until done is closed or the reader is dying, and
// returns how many bytes went out.
func (q *writeQueue) writeTo(w io.Writer, done <-chan struct{}, dying func() bool) (written int64, err error) {
	for {
		select {
		case <-q.waiting.Ready():
		case <-done:
			return written, nil
		}
		if q.moreMayFollow.Load() {
			runtime.Gosched() // callers that are about to send get their turn first, and share one write
		}
		// A killed process can still take one read from its pipe, which would leave that call's outcome unknown.
		if dying() {
			return written, nil
		}
		n, err := q.writeBatch(w)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}

func (q *writeQueue) writeBatch(w io.Writer) (int, error) {
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = q.takeBatch(buf.Bytes)
	if len(buf.Bytes) == 0 {
		return 0, nil
	}
	return w.Write(buf.Bytes)
}

// takeBatch appends queued messages to an empty batch, until that fills a pipe.
func (q *writeQueue) takeBatch(batch []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting.Edit(func(waiting []outgoing, _ bool) []outgoing {
		taken := 0
		for ; taken < len(waiting) && len(batch) < maxBatch; taken++ {
			batch = q.appendLine(batch, waiting[taken])
		}
		return slices.Delete(waiting, 0, taken) // any that are left wake the writer again
	})
	q.length += int64(len(batch))
	return batch
}

func (q *writeQueue) appendLine(batch []byte, m outgoing) []byte {
	if m.counted {
		q.posted--
	}
	if m.request == nil {
		return append(append(batch, m.encoded...), '\n')
	}
	batch = append(m.request.appendTo(batch), '\n')
	m.request.end = q.length + int64(len(batch))
	return batch
}
