package transport

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxBatch is a pipe's capacity. What waits behind it can still be recalled.
	maxBatch = 64 << 10
	// maxPosted bounds the notifications and replies that wait for a server
	// that does not read. Requests are bounded by their callers.
	maxPosted = 1024
)

var errNotReading = errors.New("the server is not reading its input")

// outbox queues messages for a byte stream, so that no sender ever blocks, and
// remembers where in the stream each request ended.
type outbox struct {
	wake          chan struct{}
	moreMayFollow atomic.Bool

	mu     sync.Mutex
	queue  []outgoing
	posted int
	length int64 // of the stream, with the batch being written
	// Once the stream's reader is gone, ended is set and consumed is how much it read.
	ended    bool
	consumed int64
}

// outgoing is a request, or else an encoded notification or reply.
type outgoing struct {
	request *Request
	encoded []byte
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

func (o *outbox) Send(r *Request) {
	o.moreMayFollow.Store(r.MoreMayFollow)
	o.mu.Lock()
	o.queue = append(o.queue, outgoing{request: r})
	o.mu.Unlock()
	o.signal()
}

func (o *outbox) Post(_ context.Context, m Message) error {
	encoded := m.Append(nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.posted >= maxPosted {
		return errNotReading
	}
	o.posted++
	o.queue = append(o.queue, outgoing{encoded: encoded})
	o.signal()
	return nil
}

func (o *outbox) Recall(r *Request) (sent bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.end == 0 {
		o.queue = slices.DeleteFunc(o.queue, func(m outgoing) bool { return m.request == r })
		return false
	}
	return !o.ended || r.within(o.consumed)
}

// unread reports whether r is still queued, or among the bytes that wait in the pipe.
func (o *outbox) unread(r *Request, inPipe func() int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A batch that is still being written counts as read, but for what is in the pipe.
	return r.end == 0 || !r.within(o.length-int64(inPipe()))
}

// within reports whether a server that has read so much of the stream can act on
// r. It may do so before it has read the newline, but not before the last brace.
func (r *Request) within(consumed int64) bool { return consumed >= r.end-1 }

// end notes that the reader is gone, and how much it has read.
func (o *outbox) end(consumed int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.consumed, o.ended = consumed, true
}

func (o *outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// writeTo writes the queue to w until done is closed or the reader is dying, and
// returns how many bytes went out.
func (o *outbox) writeTo(w io.Writer, done <-chan struct{}, dying func() bool) (written int64, err error) {
	for {
		select {
		case <-o.wake:
		case <-done:
			return written, nil
		}
		if o.moreMayFollow.Load() {
			runtime.Gosched() // callers that are about to send get their turn first, and share one write
		}
		// A killed process can still take one read from its pipe, which would leave that call's outcome unknown.
		if dying() {
			return written, nil
		}
		n, err := o.writeBatch(w)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}

func (o *outbox) writeBatch(w io.Writer) (int, error) {
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = o.takeBatch(buf.Bytes)
	if len(buf.Bytes) == 0 {
		return 0, nil
	}
	return w.Write(buf.Bytes)
}

// takeBatch appends queued messages to an empty batch, until that fills a pipe.
func (o *outbox) takeBatch(batch []byte) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := 0
	for ; taken < len(o.queue) && len(batch) < maxBatch; taken++ {
		m := o.queue[taken]
		if m.request == nil {
			o.posted--
			batch = append(append(batch, m.encoded...), '\n')
			continue
		}
		batch = append(m.request.appendTo(batch), '\n')
		m.request.end = o.length + int64(len(batch))
	}
	o.length += int64(len(batch))
	o.queue = slices.Delete(o.queue, 0, taken)
	if len(o.queue) > 0 {
		o.signal()
	}
	return batch
}
