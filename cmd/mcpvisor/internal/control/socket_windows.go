package control

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/robustio"
	"golang.org/x/sys/windows"

	"github.com/mcpvisor/mcpvisor/internal/atomicfile"
)

// On Windows a socket is a named pipe, because a pipe has an owner and an access
// list that both ends can rely on. The socket's file holds the pipe's name, which
// is random, so that no other account can take it first.
const (
	pipePrefix = `\\.\pipe\mcpvisor-control-`
	pipeSize   = 64 << 10
	// busyWait is how long a command waits for its turn at a listener.
	busyWait = 10 * time.Second
)

// errRefused is what dialing gives for a file that was left behind: its pipe is gone.
var errRefused = fs.ErrNotExist

// socketListener always has one instance of its pipe waiting for the next command.
type socketListener struct {
	name   string
	access *windows.SecurityAttributes
	closed windows.Handle // an event

	mu      sync.Mutex // held while accepting
	waiting windows.Handle
}

func listenPath(path string) (*socketListener, error) {
	access, err := accountOnly()
	if err != nil {
		return nil, err
	}
	l := &socketListener{name: pipePrefix + rand.Text(), access: access}
	if l.closed, err = windows.CreateEvent(nil, 1, 0, nil); err != nil {
		return nil, err
	}
	if l.waiting, err = l.newInstance(windows.FILE_FLAG_FIRST_PIPE_INSTANCE); err != nil {
		_ = windows.CloseHandle(l.closed)
		return nil, fmt.Errorf("creating the pipe for %s: %w", path, err)
	}
	if err := atomicfile.Write(path, []byte(l.name)); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *socketListener) newInstance(flags uint32) (windows.Handle, error) {
	return windows.CreateNamedPipe(windows.StringToUTF16Ptr(l.name), windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED|flags,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, windows.PIPE_UNLIMITED_INSTANCES, pipeSize, pipeSize, 0, l.access)
}

func accept(l *socketListener) (*socket, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == 0 {
		return nil, net.ErrClosed
	}
	if err := l.awaitCommand(); err != nil {
		return nil, err
	}
	next, err := l.newInstance(0)
	if err != nil {
		return nil, err
	}
	connected := l.waiting
	l.waiting = next
	return newSocket(connected, l.name), nil
}

func (l *socketListener) awaitCommand() error {
	connected, err := windows.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(connected) }()
	// Pinned, because the system writes to it after the call has returned.
	pending := &windows.Overlapped{HEvent: connected}
	var pin runtime.Pinner
	pin.Pin(pending)
	defer pin.Unpin()

	err = windows.ConnectNamedPipe(l.waiting, pending)
	if errors.Is(err, windows.ERROR_IO_PENDING) {
		first, _ := windows.WaitForMultipleObjects([]windows.Handle{connected, l.closed}, false, windows.INFINITE)
		if first != windows.WAIT_OBJECT_0 {
			_ = windows.CancelIoEx(l.waiting, pending)
		}
		err = windows.GetOverlappedResult(l.waiting, pending, new(uint32), true)
	}
	switch {
	case errors.Is(err, windows.ERROR_OPERATION_ABORTED):
		return net.ErrClosed
	case errors.Is(err, windows.ERROR_PIPE_CONNECTED), errors.Is(err, windows.ERROR_NO_DATA):
		return nil // the command came first, and may have left again
	}
	return err
}

// Close must be called only once.
func (l *socketListener) Close() error {
	_ = windows.SetEvent(l.closed)
	l.mu.Lock()
	defer l.mu.Unlock()
	err := errors.Join(windows.CloseHandle(l.waiting), windows.CloseHandle(l.closed))
	l.waiting = 0
	return err
}

func dialPath(path string) (*socket, error) {
	content, err := robustio.ReadFile(path)
	if err != nil {
		return nil, err
	}
	name := string(content)
	// Anything else could name a file, or a pipe on another machine.
	random, isOurs := strings.CutPrefix(name, pipePrefix)
	if !isOurs || strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") != "" {
		return nil, fmt.Errorf("%s names no pipe of ours: %w", path, errRefused)
	}
	// Whoever listens may not act in this account's name.
	const flags = windows.FILE_FLAG_OVERLAPPED | windows.SECURITY_SQOS_PRESENT | windows.SECURITY_ANONYMOUS
	for deadline := time.Now().Add(busyWait); ; time.Sleep(2 * time.Millisecond) {
		pipe, err := windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ|windows.GENERIC_WRITE, 0, nil, windows.OPEN_EXISTING, flags, 0)
		switch {
		case err == nil:
			return newSocket(pipe, name), nil
		case errors.Is(err, windows.ERROR_ACCESS_DENIED):
			return nil, fmt.Errorf("what listens at %s runs as an administrator or as another account: %w", path, err)
		case !errors.Is(err, windows.ERROR_PIPE_BUSY) || time.Now().After(deadline):
			return nil, &os.PathError{Op: "dial", Path: path, Err: err}
		}
	}
}
