package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// What an error of net/http says about a request that got no response.

// isDialError reports whether err says that no connection could be made.
func isDialError(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// dialWatch finds out whether a try got a connection. Some failures to connect,
// such as a proxy's refusal of a tunnel, have no type of error to tell them by.
// A nil dialWatch watches nothing.
type dialWatch struct{ sought, got atomic.Bool }

func (w *dialWatch) context(ctx context.Context) context.Context {
	if w == nil {
		return ctx
	}
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { w.sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { w.got.Store(true) },
	})
}

func (w *dialWatch) foundNoConnection() bool { return w != nil && w.sought.Load() && !w.got.Load() }

// net/http gives HTTP/2's two refusals only as text. The pattern is for the whole
// text, none of which a server can choose. If a later Go words it otherwise, such
// a call fails as "outcome unknown", which is safe, and a test says so.
var http2Refusal = lazy.Regexp(`^http2: Transport: cannot retry err \[(` + refusedStream + `|` + pastGoAway + `)\] after Request.Body was written;`)

const (
	refusedStream = `stream error: stream ID \d+; REFUSED_STREAM; received from peer`
	pastGoAway    = `http2: Transport received Server's graceful shutdown GOAWAY`
)

// refusedUnread reports whether an HTTP/2 server has promised that it did not act
// on a request: by REFUSED_STREAM, or by a GOAWAY from before it (RFC 9113, section 8.7).
func refusedUnread(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if http2Refusal().MatchString(err.Error()) {
			return true
		}
	}
	return false
}
