package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const (
	pipeSize = 64 << 10
	// partingWait is how long the last replies wait for a client that does not read.
	partingWait = time.Second
)

// ServeStdio serves one client, a message a line, as the local caller. A line
// that is too long or no message is refused, and the session goes on.
//
// At the end of in, calls get [Settings.Drain] to finish. It also returns when
// ctx ends or the gateway closes; a Read or Write that is blocked then is left
// behind until the host closes in or out. The error is one of reading or writing.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	if r := s.rules.Load(); r.callers != nil && s.profileOf(r, s.local) == r.fallback {
		return errors.New(`gateway: the client on stdio has no profile: add {"local": true, "profile": ...} to "authorization.callers"`)
	}
	p := &pipe{
		server: s, session: s.newSession(s.local),
		incoming: make(chan jsonrpc.Message, 64), outgoing: make(chan *[]byte, 64), closed: make(chan struct{}),
	}
	sdk, err := s.sdk.Connect(context.WithoutCancel(ctx), p, nil)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.session.end)()
	read, written := make(chan error, 1), make(chan error, 1)
	go func() { read <- p.readFrom(in) }()
	go func() {
		defer p.session.end()
		defer p.Close()
		written <- p.writeTo(out)
	}()

	select {
	case err = <-read:
		close(p.session.mute)
		p.await(p.session.life.Done(), time.Duration(s.rules.Load().Drain), func(x *exchange) bool { return x.Method != methodListen })
	case <-p.session.life.Done():
	}
	p.session.end()
	p.await(p.closed, partingWait, func(*exchange) bool { return true })
	p.Close()
	_ = sdk.Close()
	p.pending.each(func(x *exchange) { s.finish(x) })
	select {
	case failure := <-written:
		return errors.Join(err, failure)
	case <-time.After(partingWait):
		return err
	}
}

// pipe is go-sdk's connection to the client on stdio.
type pipe struct {
	server   *Server
	session  *session
	pending  table[jsonrpc.ID, *exchange]
	incoming chan jsonrpc.Message
	outgoing chan *[]byte
	closing  sync.Once
	closed   chan struct{}
}

// await waits, within limits, until none of the requests that count is pending.
func (p *pipe) await(stop <-chan struct{}, limit time.Duration, counts func(*exchange) bool) {
	for deadline := time.After(limit); ; {
		busy := false
		if p.pending.each(func(x *exchange) { busy = busy || counts(x) }); !busy {
			return
		}
		select {
		case <-stop:
			return
		case <-deadline:
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *pipe) readFrom(in io.Reader) error {
	lines := bufio.NewReaderSize(in, pipeSize)
	for {
		var line []byte
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var chunk []byte
			chunk, err = lines.ReadSlice('\n')
			if limit := p.server.rules.Load().MaxBodyBytes; len(line) > limit+2*edge {
				// Of a line that is too long, only its ends matter.
				line = append(line[:limit+edge], line[len(line)-edge:]...)
			}
			line = append(line, chunk...)
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		if len(line) > 0 && p.receive(line) != nil || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p *pipe) receive(line []byte) error {
	// A client that does not read is not read from either, or its replies would pile up.
	if len(p.outgoing) == cap(p.outgoing) && p.put(new([]byte)) != nil {
		return errGone
	}
	if limit := p.server.rules.Load().MaxBodyBytes; len(line) > limit {
		return p.send(errorFrame(sniffID(line), p.server.tooLarge(limit)))
	}
	m, refusal := parseMessage(line)
	switch {
	case refusal != nil:
		return p.send(errorFrame(m.ID, refusal))
	case m.isReply():
		p.session.answer(m)
		return nil
	}
	req := &jsonrpc.Request{Method: m.Method, Params: m.Params}
	if m.isCall() {
		var id any
		_ = jsonx.Unmarshal(m.ID, &id) // it is a string or a number
		req.ID, _ = jsonrpc.MakeID(id)
		x := p.server.open(m, p.server.local, p.session, p.send)
		if !req.ID.IsValid() || !p.pending.add(req.ID, x) {
			p.server.finish(x)
			return p.send(errorFrame(nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the id " + string(m.ID) + " is in use or out of range"}))
		}
		req.Params, req.Extra = x.shownParams(), &mcp.RequestExtra{Header: http.Header{ticketHeader: {x.ticket}}}
	}
	select {
	case p.incoming <- req:
		return nil
	case <-p.closed:
		return errGone
	}
}

func (p *pipe) send(f frame) error { return p.put(f.join("", "\n")) }

func (p *pipe) put(line *[]byte) error {
	select {
	case p.outgoing <- line:
		return nil
	case <-p.closed:
		return errGone
	}
}

// writeTo writes until the pipe is closed and all that was sent has gone out.
func (p *pipe) writeTo(out io.Writer) error {
	w := bufio.NewWriterSize(out, pipeSize)
	for open := true; open || len(p.outgoing) > 0; {
		select {
		case line := <-p.outgoing:
			_, _ = w.Write(*line) // Flush reports it
			release(line)
		case <-p.closed:
			open = false
		}
		if len(p.outgoing) == 0 {
			runtime.Gosched() // replies that are about to be sent share the write
		}
		if len(p.outgoing) == 0 {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
	return w.Flush()
}

func (p *pipe) Connect(context.Context) (mcp.Connection, error) { return p, nil }
func (p *pipe) SessionID() string                               { return "" }

func (p *pipe) Close() error {
	p.closing.Do(func() { close(p.closed) })
	return nil
}

func (p *pipe) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case m := <-p.incoming:
		return m, nil
	case <-p.closed:
		return nil, io.EOF
	}
}

func (p *pipe) Write(_ context.Context, m jsonrpc.Message) error {
	switch m := m.(type) {
	case *jsonrpc.Request:
		return p.send(requestFrame(nil, m.Method, m.Params))
	case *jsonrpc.Response:
		x := p.pending.get(m.ID)
		if x == nil {
			return nil
		}
		defer p.pending.take(m.ID)
		switch result := p.server.finish(x); {
		case x.withdrawn.Load():
		case result != nil:
			return p.send(result)
		case m.Error != nil:
			return p.send(errorFrame(x.ID, m.Error))
		default:
			return p.send(frame{replyHead, x.ID, resultKey, m.Result, closeBrace})
		}
	}
	return nil
}
