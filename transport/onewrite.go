package transport

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
)

// largestJoined is the largest part of a body that is copied to share a write with its head.
const largestJoined = 4 << 10

// oneWriteConn sends a small POST in one write.
//
// net/http writes a request's head by itself unless it knows the body's type, and
// it does not know [upload]. The second write costs a small call a tenth of its
// time. Only the head is held back, so an upload proves what it does elsewhere.
type oneWriteConn struct {
	net.Conn
	head   []byte // held until the body comes
	closed atomic.Bool
}

func dialOneWrite(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &oneWriteConn{Conn: conn}, nil
}

func (c *oneWriteConn) Write(p []byte) (int, error) {
	held := c.head
	c.head = c.head[:0]
	switch {
	case len(held) == 0 && isHeadBeforeBody(p) && !c.closed.Load():
		// On a closed connection the head must fail, so that the body stays untouched and the request is sent again.
		c.head = append(c.head, p...)
		return len(p), nil
	case len(held) == 0:
		return c.Conn.Write(p)
	case len(p) > largestJoined:
		if _, err := c.Conn.Write(held); err != nil {
			return 0, err
		}
		return c.Conn.Write(p)
	}
	joined := append(held, p...) //nolint:gocritic // it becomes the buffer for the next head
	c.head = joined[:0]
	n, err := c.Conn.Write(joined)
	return max(n-len(held), 0), err
}

func (c *oneWriteConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

// isHeadBeforeBody reports whether p is just the head of a POST that has a body.
func isHeadBeforeBody(p []byte) bool {
	if !bytes.HasPrefix(p, []byte("POST ")) {
		return false
	}
	head, body, whole := bytes.Cut(p, []byte("\r\n\r\n"))
	_, length, hasLength := bytes.Cut(head, []byte("\r\nContent-Length: "))
	return whole && len(body) == 0 && hasLength && !bytes.HasPrefix(length, []byte("0"))
}
