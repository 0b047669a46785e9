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
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const pipeSize = 64 << 10

// pipe is go-sdk's connection to the client on stdio.
type pipe struct {
	server   *Server
	session  *session
	pending  table[jsonrpc.ID, *exchange]
	replying atomic.Int32 // those that have left pending, and are not yet in outgoing
	incoming chan jsonrpc.Message
	outgoing chan *[]byte
	closing  sync.Once
	closed   chan struct{}
}

// await returns when none of the requests that count is pending, or the pipe or stop is closed.
func (p *pipe) await(stop <-chan struct{}, counts func(*exchange) bool) {
	for {
		busy := false
		if p.pending.each(func(x *exchange) { busy = busy || counts(x) }); !busy && p.replying.Load() == 0 {
			return
		}
		select {
		case <-stop:
			return
		case <-p.closed:
			return
		case <-time.After(time.Millisecond):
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
		req.Params, req.Extra = x.shownParams(), &mcp.RequestExtra{Header: http.Header{ticketHeader: p.server.issue(x)}}
		if !req.ID.IsValid() || !p.pending.add(req.ID, x) {
			p.server.exchanges.take(x.ticket)
			return p.send(errorFrame(nil, errIDInUse))
		}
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
		p.replying.Add(1)
		defer p.replying.Add(-1)
		x := p.pending.take(m.ID) // before the reply, on which the client may use the id again
		if x == nil {
			return nil
		}
		switch p.server.exchanges.take(x.ticket); {
		case x.withdrawn.Load():
		case x.reply != nil:
			return p.send(x.reply)
		case m.Error != nil:
			return p.send(errorFrame(x.ID, m.Error))
		default:
			return p.send(frame{replyHead, x.ID, resultKey, m.Result, closeBrace})
		}
	}
	return nil
}
