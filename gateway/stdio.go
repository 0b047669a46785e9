package gateway

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// partingWait is how long the last replies wait for a client that does not read.
const partingWait = time.Second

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
	// stop ends the serving, and the session's life only its requests.
	stop, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	read, written := make(chan error, 1), make(chan error, 1)
	go func() { read <- p.readFrom(in) }()
	go func() {
		defer cancel()
		defer p.Close()
		written <- p.writeTo(out)
	}()

	select {
	case err = <-read:
		close(p.session.mute)
		defer time.AfterFunc(time.Duration(s.rules.Load().Drain), cancel).Stop()
		p.await(stop.Done(), func(x *exchange) bool { return x.Method != methodListen })
	case <-stop.Done():
	}
	p.session.end()
	parted := make(chan struct{})
	defer context.AfterFunc(stop, func() { time.AfterFunc(partingWait, func() { close(parted) }) })()
	p.await(parted, func(*exchange) bool { return true })
	p.Close()
	_ = sdk.Close()
	p.pending.each(func(x *exchange) { s.exchanges.take(x.ticket) })
	select {
	case failure := <-written:
		return errors.Join(err, failure)
	case <-parted:
		return err
	}
}
