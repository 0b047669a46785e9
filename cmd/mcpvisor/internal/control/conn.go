package control

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/version"
)

// Conn is one end of an exchange. Several goroutines may write to it.
type Conn struct {
	*socket
	in      *bufio.Reader
	writing sync.Mutex
}

func newConn(conn *socket) *Conn { return &Conn{socket: conn, in: bufio.NewReader(conn)} }

// Read reads what follows the lines that have been received.
func (c *Conn) Read(p []byte) (int, error) { return c.in.Read(p) }

// Send writes a value as a line.
func Send[T Request | Reply | Answer](c *Conn, value T) error {
	var raw []byte
	if result := resultIn(value); result != nil {
		raw, result.RawSize = result.Raw, len(result.Raw)
	}
	line, err := encodeLine(value)
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if _, err = c.Write(line); err == nil && len(raw) > 0 {
		_, err = c.Write(raw)
	}
	return err
}

// resultIn returns nil unless the value is a reply that has one.
func resultIn[T Request | Reply | Answer](value T) *Result {
	reply, _ := any(value).(Reply)
	return reply.Result
}

// Receive reads a line.
func Receive[T Request | Reply | Answer](c *Conn) (T, error) {
	var value, none T
	line, err := c.in.ReadBytes('\n')
	if err != nil {
		return none, ErrGone
	}
	if err := json.Unmarshal(line, &value); err != nil {
		return value, err
	}
	if result := resultIn(value); result != nil && result.RawSize > 0 {
		result.Raw = make([]byte, result.RawSize)
		if _, err := io.ReadFull(c.in, result.Raw); err != nil {
			return none, ErrGone
		}
	}
	return value, nil
}

// Dial connects to the socket of this name. It fails with [ErrAbsent] if nothing listens there.
func Dial(name string) (*Conn, error) {
	for _, dir := range dirs() {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if err := checkPrivate(dir); err != nil {
			return nil, err
		}
		conn, err := dialPath(path)
		if errors.Is(err, errRefused) || errors.Is(err, fs.ErrNotExist) {
			continue // it was left behind, and the next to listen replaces it
		}
		if err != nil {
			return nil, err
		}
		if err := checkPeer(conn); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("the socket %s is not used: %w", path, err)
		}
		return newConn(conn), nil
	}
	return nil, ErrAbsent
}

// Exchange sends a request and returns the last reply, with its error. each, which may be nil, gets the others.
func (c *Conn) Exchange(ctx context.Context, req Request, each func(Reply)) (Reply, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	req.Version = version.String()
	if Send(c, req) != nil {
		return Reply{}, cmp.Or(ctx.Err(), ErrGone)
	}
	for {
		reply, err := Receive[Reply](c)
		switch {
		case err != nil && ctx.Err() != nil:
			return reply, ctx.Err()
		case err != nil:
			return reply, err
		case reply.Last:
			return reply, reply.Error.Err()
		case each != nil:
			each(reply)
		}
	}
}

// Ask makes a whole exchange with the socket of this name.
func Ask(ctx context.Context, name string, req Request, each func(Reply)) (Reply, error) {
	conn, err := Dial(name)
	if err != nil {
		return Reply{}, err
	}
	defer conn.Close()
	return conn.Exchange(ctx, req, each)
}
