package serve

import (
	"bufio"
	"context"
	"io"
	"runtime"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	pipeSize = 64 << 10
	// maxUnwritten is the number of waiting lines at which no more input is read.
	maxUnwritten = 64
)

// lineWriter is the way out to the client on stdio. Senders never wait for the
// client. Each line counts in its budget until it is written.
type lineWriter struct {
	account *access.Account
	lines   *queue.Queue[*wire.Buffer]
	// progressed gets a value when a line has been written.
	progressed chan struct{}
}

func newLineWriter(account *access.Account) *lineWriter {
	return &lineWriter{account: account, lines: queue.New[*wire.Buffer](), progressed: make(chan struct{}, 1)}
}

// send queues a message that is no reply. It fails if the client is behind, and its budget is used up.
func (w *lineWriter) send(m outgoing) error {
	if w.lines.Len() >= maxUnwritten {
		if err := w.account.TakeBytes(0); err != nil {
			return err
		}
	}
	return w.put(m)
}

// sendReply queues a reply, unless that is nil.
func (w *lineWriter) sendReply(reply outgoing) {
	if reply != nil {
		_ = w.put(reply) // nothing more can be done for a client that has gone
	}
}

func (w *lineWriter) put(m outgoing) error {
	line := m.line("", "\n")
	w.account.ForceBytes(len(line.Bytes))
	if !w.lines.Put(line) {
		w.release(line)
		return ErrGone
	}
	return nil
}

func (w *lineWriter) release(line *wire.Buffer) {
	w.account.GiveBytes(len(line.Bytes))
	line.Release()
}

// awaitRoom waits until few lines are unwritten. It reports false if ctx has ended.
func (w *lineWriter) awaitRoom(ctx context.Context) bool {
	for w.lines.Len() >= maxUnwritten && ctx.Err() == nil {
		select {
		case <-w.progressed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// close refuses further lines. Those that wait are still written.
func (w *lineWriter) close() { w.lines.Close() }

// writeTo returns when w is closed and all is written, or when writing fails.
func (w *lineWriter) writeTo(out io.Writer) (err error) {
	buffered := bufio.NewWriterSize(out, pipeSize)
	for {
		line, ok := w.lines.Next(nil)
		if !ok {
			return err
		}
		_, err = buffered.Write(line.Bytes) // after a failure it only repeats the error
		w.release(line)
		select {
		case w.progressed <- struct{}{}:
		default:
		}
		if err == nil && w.nothingFollows() {
			err = buffered.Flush()
		}
		if err != nil {
			w.close()
		}
	}
}

// nothingFollows yields before it says so, since replies that are about to be sent can share one write.
func (w *lineWriter) nothingFollows() bool {
	if w.lines.Len() > 0 {
		return false
	}
	runtime.Gosched()
	return w.lines.Len() == 0
}
