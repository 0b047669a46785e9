//go:build unix

package control

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
)

type (
	socket         = net.UnixConn
	socketListener = net.UnixListener
)

// maxSocketPath is the least that the systems allow.
const maxSocketPath = 103

// atPath calls use with the address of a socket's file. Linux reaches one with a long path through its open folder.
func atPath[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, err error) {
	if len(path) <= maxSocketPath {
		return use(&net.UnixAddr{Net: "unix", Name: path})
	}
	if runtime.GOOS != "linux" {
		return none, fmt.Errorf("the path %s is too long for a socket: set XDG_RUNTIME_DIR to a shorter one", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
}

func dialPath(path string) (*socket, error) {
	return atPath(path, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
}

// listenPath leaves the removal of the socket's file to the caller.
func listenPath(path string) (*socketListener, error) {
	l, err := atPath(path, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

func accept(l *socketListener) (*socket, error) { return l.AcceptUnix() }

// heldOpen keeps copies of connections from the garbage collector, which would close them.
var heldOpen sync.Map

func holdUntilExit(s *socket) {
	if file, err := s.File(); err == nil {
		heldOpen.Store(file, true)
	}
}
