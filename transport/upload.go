package transport

import (
	"errors"
	"io"
	"sync/atomic"
)

var errWithheld = errors.New("the request was withdrawn")

// upload is the body of one try at an HTTP request, and the proof that a request
// was not sent: no server can act on JSON whose last byte never left us. That
// holds for any RoundTripper, and whatever went wrong.
//
// A request gets no GetBody, so net/http cannot send an upload a second time. It
// would do that after some resets that can follow the tool's run.
type upload struct {
	rest  []byte
	state atomic.Int32
}

// The states of an upload.
const (
	untouched int32 = iota
	begun
	complete // the last byte was handed over
	withheld // no more bytes will be
)

func (u *upload) Read(p []byte) (int, error) {
	if len(u.rest) == 0 {
		return 0, io.EOF
	}
	u.state.CompareAndSwap(untouched, begun)
	if len(p) < len(u.rest) && u.state.Load() == begun {
		n := copy(p, u.rest)
		u.rest = u.rest[n:]
		return n, nil
	}
	if !u.state.CompareAndSwap(begun, complete) {
		return 0, errWithheld
	}
	n := copy(p, u.rest)
	u.rest = nil
	return n, io.EOF
}

func (u *upload) Close() error { return nil }

// stop withholds what has not been read yet, and returns the state before.
func (u *upload) stop() int32 {
	for {
		state := u.state.Load()
		if state == complete || u.state.CompareAndSwap(state, withheld) {
			return state
		}
	}
}
