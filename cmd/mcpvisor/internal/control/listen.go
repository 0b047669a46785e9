package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/version"
)

// partingWait is how long a last reply waits for a command that does not read.
const partingWait = time.Second

// Listener is a private socket.
type Listener struct {
	socket *socketListener
	path   string
	link   string // in the home folder, or ""
	close  sync.Once
}

// Listen replaces whatever has the name, so the caller must know that it is stale.
func Listen(name string) (*Listener, error) {
	dir, err := MakeDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, name)
	removeStale(dir)
	_ = os.Remove(path)
	// The link comes first, so that a socket which one command has reached is found by all.
	l := &Listener{path: path}
	if home := HomeDir(); home != "" && home != dir && makePrivate(home) == nil {
		link := filepath.Join(home, name)
		removeStale(home)
		if os.Symlink(path, link) == nil {
			l.link = link
		}
	}
	l.socket, err = listenPath(path)
	if err != nil {
		_ = os.Remove(l.link) // there may be none
		return nil, err
	}
	return l, nil
}

// removeStale clears a folder of the sockets, and links to them, of processes that were killed.
func removeStale(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !strings.HasSuffix(path, ".sock") {
			continue
		}
		conn, err := dialPath(path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, errRefused) || errors.Is(err, os.ErrNotExist) {
			_ = os.Remove(path)
		}
	}
}

// Close takes no more connections, and removes the socket. It can be repeated.
func (l *Listener) Close() {
	l.close.Do(func() {
		if l.link != "" {
			_ = os.Remove(l.link)
		}
		_ = os.Remove(l.path)
		_ = l.socket.Close()
	})
}

// Exchange is a request that is being answered.
type Exchange struct {
	*Conn
	Request

	mu       sync.Mutex
	onAnswer func(Answer)
}

// OnAnswer has f called with each answer that the command sends.
func (x *Exchange) OnAnswer(f func(Answer)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.onAnswer = f
}

// HangUpAtExit keeps the connection open until this process exits, so that the command can wait for that.
func (x *Exchange) HangUpAtExit() { holdUntilExit(x.socket) }

// Handler answers a request, and returns the last reply. Its context ends when the command hangs up.
// For Connect it must send that reply itself, and then has the connection.
type Handler func(ctx context.Context, x *Exchange) (Reply, error)

// Serve returns when l is closed and all exchanges have ended. ctx is theirs.
func (l *Listener) Serve(ctx context.Context, handle Handler) {
	var exchanges sync.WaitGroup
	defer exchanges.Wait()
	for {
		conn, err := accept(l.socket)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		exchanges.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(partingWait)) })()
			if checkPeer(conn) == nil {
				answer(ctx, newConn(conn), handle)
			}
		})
	}
}

func answer(ctx context.Context, conn *Conn, handle Handler) {
	req, err := Receive[Request](conn)
	if errors.Is(err, ErrGone) {
		return
	}
	ctx, hungUp := context.WithCancel(ctx)
	defer hungUp()
	x := &Exchange{Conn: conn, Request: req}
	if req.Op != Connect {
		go x.readAnswers(hungUp) // it ends with the connection
	}
	var reply Reply
	if err == nil {
		reply, err = handle(ctx, x)
	}
	if req.Op != Connect || err != nil {
		reply.Last, reply.Error, reply.PID = true, commands.NewErrorJSON(err), os.Getpid()
		_ = Send(conn, reply) // nothing can be done for a command that has gone
	}
}

func (x *Exchange) readAnswers(hungUp func()) {
	defer hungUp()
	for {
		answer, err := Receive[Answer](x.Conn)
		if err != nil {
			return
		}
		x.mu.Lock()
		onAnswer := x.onAnswer
		x.mu.Unlock()
		if onAnswer != nil {
			onAnswer(answer)
		}
	}
}

// CheckVersion refuses a request from another version. It may mean a key of the config that this one would pass over.
func (r *Request) CheckVersion(what, remedy string) error {
	if r.Version == version.String() {
		return nil
	}
	return fmt.Errorf("%s (pid %d) is of %w: it is %s, and this command is %s; %s", what, os.Getpid(), ErrVersion, version.String(), r.Version, remedy)
}
