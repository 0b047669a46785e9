package serve

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var byteOrderMark = []byte("\uFEFF")

// stdioClient is the client on stdio. One goroutine reads its lines, workers
// answer its requests, and one goroutine writes.
type stdioClient struct {
	Client
	server  *Server
	out     *lineWriter
	workers *Workers
	// calls counts the requests that get time to finish after the end of input.
	calls sync.WaitGroup
}

// ServeStdio serves one client until the end of in, of ctx or of the server. See gateway.Server.ServeStdio.
// name is the session's, or "" for a new one.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, caller *access.Caller, server, name string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.life, stop)()

	account := s.accounts.Open(caller.ID + name) // a client that does not read must not use up another's budget
	defer account.Close()
	c := &stdioClient{Client: Client{Caller: caller, Account: account, Server: server}, server: s, out: newLineWriter(account), workers: NewWorkers()}
	c.Session = newSession(ctx, c.Client, s.sessions.hooks)
	if name != "" {
		c.Session.Name = name
		// The client may come from another gateway, and still answer a question of that one.
		c.Session.lastQuestionID.Store(rand.Int64N(1 << 30))
	}
	s.sessions.hooks.Connected(c.Session.ctx, c.Session)
	defer s.sessions.hooks.Ended(c.Session)
	c.workers.Go(func() { c.Session.serveStream(c.Session.ctx, c.out) })

	read, written := make(chan error, 1), make(chan error, 1)
	go func() { read <- c.readFrom(in) }()
	go func() {
		written <- c.out.writeTo(out)
		stop()
	}()

	var readErr error
	select {
	case readErr = <-read:
		close(c.Session.inputEnded)
		drain := time.AfterFunc(s.limits.Load().Drain, stop)
		defer drain.Stop()
		c.calls.Wait()
	case <-ctx.Done():
	}
	c.Session.end()
	c.workers.Stop()
	c.out.close()

	<-ctx.Done() // all is written, or there is no more time for that
	select {
	case writeErr := <-written:
		return errors.Join(readErr, writeErr)
	case <-time.After(partingWait):
		return readErr
	}
}

func (c *stdioClient) readFrom(in io.Reader) error {
	maxLine := func() int { return c.server.limits.Load().MaxBodyBytes }
	lines := wire.NewLineReader(in, maxLine)
	defer lines.Release()
	for {
		line, err := lines.Next()
		// A client that does not read is not read from either, or its replies would pile up.
		if !c.out.awaitRoom(c.Session.ctx) {
			return nil
		}
		if errors.Is(err, wire.ErrLongLine) {
			var tail []byte
			tail, err = skipLine(lines)
			c.out.sendReply(newReply(wire.SniffID(line, tail), nil, c.server.tooLarge(maxLine())))
		} else {
			c.receive(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// skipLine passes over the rest of a long line, however long, and returns its last bytes.
func skipLine(lines *wire.LineReader) ([]byte, error) {
	for {
		tail, err := lines.Skip()
		if !errors.Is(err, wire.ErrEndlessLine) {
			return tail, err
		}
	}
}

func (c *stdioClient) receive(line []byte) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
	if len(line) == 0 {
		return
	}
	line = bytes.Clone(line) // the reader reuses its memory
	if batch := c.Session.readBatch(line); batch != nil {
		c.goCall(len(line), func() {
			replies, _ := c.server.answerBatch(c.Session.ctx, c.Client, batch, c.out)
			c.out.sendReply(replies)
		})
		return
	}
	m, err := wire.Parse(line)
	switch {
	case err != nil:
		c.out.sendReply(newReply(m.ID, nil, err))
	case m.IsRequest():
		r := newRequest(c.Client, &m, c.out)
		r.Size = len(line)
		c.serveRequest(r)
	default:
		c.Session.receive(m)
	}
}

func (c *stdioClient) serveRequest(r *Request) {
	if err := r.check(); err != nil {
		c.out.sendReply(newReply(r.ID, nil, err))
		return
	}
	// The request is started before the next line is read, which may cancel it.
	if err := r.start(context.WithoutCancel(c.Session.ctx), c.server.life); err != nil {
		c.out.sendReply(newReply(nil, nil, err)) // with the id, it would pass for the other request's reply
		return
	}
	answer := func() {
		result, err := c.server.answer(r)
		if r.withdrawn.Load() {
			r.undelivered()
			return
		}
		c.out.sendReply(newReply(r.ID, result, err)) // if writing fails, the session ends
	}
	switch r.Method {
	case wire.Initialize: // servers list meanwhile, and the client must not hear of that before the reply
		c.Session.Notices.holdDuring(answer)
	case wire.SetLogLevel: // the next request depends on it
		answer()
	case wire.Listen: // it never ends by itself, so the end of input does not wait for it
		c.goJob(r.Size, answer)
	default:
		c.goCall(r.Size, answer)
	}
}

// goCall is goJob for what the end of input waits for.
func (c *stdioClient) goCall(size int, answer func()) {
	c.calls.Add(1)
	started := c.goJob(size, func() {
		defer c.calls.Done()
		answer()
	})
	if !started {
		c.calls.Done()
	}
}

// goJob answers a line on a worker, and holds its size in the caller's budget meanwhile.
func (c *stdioClient) goJob(size int, answer func()) (started bool) {
	c.Account.ForceBytes(size)
	started = c.workers.Go(func() {
		defer c.Account.GiveBytes(size)
		answer()
	})
	if !started {
		c.Account.GiveBytes(size)
	}
	return started
}
