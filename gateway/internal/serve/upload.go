package serve

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// transferWait bounds the reading of a body, and each write.
	transferWait = time.Minute
	// discardWait bounds the reading of a body that nobody wants. net/http reads
	// it to keep the connection, and closes the connection if that fails.
	discardWait = time.Second
	// smallBody is the size up to which a body is read past the caller's budget. It
	// may be a cancellation or an answer, which is how a caller gets its bytes back.
	smallBody = 16 << 10
)

var errTooLarge = errors.New("the body is too large")

// upload is the body of a POST. Its memory is taken from the caller's budget before it is read.
type upload struct {
	account *access.Account
	data    []byte
	held    int
}

func (u *upload) release() { u.account.GiveBytes(u.held) }

func (u *upload) read(w http.ResponseWriter, r *http.Request, limit int) error {
	if r.ContentLength > int64(limit) {
		return errTooLarge
	}
	if r.ContentLength == 0 {
		return nil
	}
	if err := u.account.Take(access.Uploads); err != nil {
		return err
	}
	defer u.account.Give(access.Uploads)
	// net/http lifts the deadline at the body's end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferWait))
	if r.ContentLength < 0 {
		return u.readChunks(r.Body, limit)
	}
	if err := u.grow(int(r.ContentLength)); err != nil {
		return err
	}
	u.data = u.data[:r.ContentLength]
	_, err := io.ReadFull(r.Body, u.data)
	return err
}

// readChunks reads a body of unknown length.
func (u *upload) readChunks(body io.Reader, limit int) error {
	for {
		if len(u.data) == cap(u.data) {
			doubled := max(2*len(u.data), smallBody/4)
			if err := u.grow(min(doubled, limit+1)); err != nil {
				return err
			}
		}
		n, err := body.Read(u.data[len(u.data):cap(u.data)])
		u.data = u.data[:len(u.data)+n]
		switch {
		case len(u.data) > limit:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// grow makes room for size bytes in all.
func (u *upload) grow(size int) error {
	if size <= smallBody {
		u.account.ForceBytes(size - u.held)
	} else if err := u.account.TakeBytes(size - u.held); err != nil {
		return err
	}
	u.held = size
	u.data = append(make([]byte, 0, size), u.data...)
	return nil
}

func (s *Server) refuseUpload(w http.ResponseWriter, r *http.Request, err error) {
	status, refusal := http.StatusBadRequest, newError(wire.CodeParseError, "the body could not be read")
	if errors.Is(err, errTooLarge) {
		status, refusal = http.StatusRequestEntityTooLarge, s.tooLarge(s.limits.Load().MaxBodyBytes)
	} else if limit, ok := errors.AsType[*access.LimitError](err); ok {
		status, refusal = http.StatusTooManyRequests, s.overLimit(limit)
	}
	IgnoreBody(w, r)
	writeJSON(w, status, newReply(nil, nil, refusal))
}

// IgnoreBody sets the deadlines for a short response to a request whose body will not be read.
func IgnoreBody(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(discardWait))
	}
	_ = control.SetWriteDeadline(time.Now().Add(transferWait))
}

// refuse answers in plain text, without reading the request's body.
func refuse(w http.ResponseWriter, r *http.Request, status int, why string) {
	IgnoreBody(w, r)
	http.Error(w, why, status)
}
