package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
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
	wake    chan struct{}
	crowded atomic.Bool

	mu       sync.Mutex
	queue    []letter
	posted   int
	length   int64 // of the stream, with the batch being written
	consumed int64 // how much of it the server read, once that is known
	settled  bool
}

// letter is a request, or else an encoded notification or reply.
type letter struct {
	request *Request
	encoded []byte
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

func (o *outbox) Send(r *Request) {
	o.crowded.Store(r.Crowded)
	o.mu.Lock()
	o.queue = append(o.queue, letter{request: r})
	o.mu.Unlock()
	o.signal()
}

func (o *outbox) Post(_ context.Context, m jsonrpc.Message) error {
	encoded, err := jsonrpc.EncodeMessage(m)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.posted >= maxPosted {
		return errNotReading
	}
	o.posted++
	o.queue = append(o.queue, letter{encoded: encoded})
	o.signal()
	return nil
}

func (o *outbox) Recall(r *Request) (sent bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r.end == 0 {
		o.queue = slices.DeleteFunc(o.queue, func(l letter) bool { return l.request == r })
		return false
	}
	// A server may act on a message before it has read the newline, but not before the last brace.
	return !o.settled || o.consumed >= r.end-1
}

func (o *outbox) settle(consumed int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.consumed, o.settled = consumed, true
}

func (o *outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// drain writes the queue to w until done is closed or the reader is doomed,
// and returns how many bytes went out.
func (o *outbox) drain(w io.Writer, done <-chan struct{}, doomed func() bool) (written int64, err error) {
	for {
		select {
		case <-o.wake:
		case <-done:
			return written, nil
		}
		if o.crowded.Load() {
			runtime.Gosched() // callers that are about to send get their turn first, and share one write
		}
		if doomed() {
			return written, nil
		}
		buf := borrowBuffer()
		if o.fill(buf); buf.Len() > 0 {
			var n int
			n, err = w.Write(buf.Bytes())
			written += int64(n)
		}
		buffers.Put(buf)
		if err != nil {
			return written, err
		}
	}
}

func (o *outbox) fill(buf *bytes.Buffer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := 0
	for ; taken < len(o.queue) && buf.Len() < maxBatch; taken++ {
		if l := o.queue[taken]; l.request == nil {
			o.posted--
			buf.Write(l.encoded)
			buf.WriteByte('\n')
		} else {
			writeRequest(buf, l.request)
			l.request.end = o.length + int64(buf.Len())
		}
	}
	o.length += int64(buf.Len())
	if o.queue = slices.Delete(o.queue, 0, taken); len(o.queue) > 0 {
		o.signal()
	}
}

func writeRequest(buf *bytes.Buffer, r *Request) {
	buf.Grow(len(r.Params) + 128)
	b := append(buf.AvailableBuffer(), `{"jsonrpc":"2.0","id":`...)
	b = strconv.AppendInt(b, r.ID, 10)
	b = jsonx.AppendString(append(b, `,"method":`...), r.Method)
	buf.Write(append(b, `,"params":`...))
	buf.Write(r.Params)
	buf.WriteString("}\n")
}
