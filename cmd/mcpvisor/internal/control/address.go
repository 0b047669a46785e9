package control

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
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

func dialPath(path string) (*net.UnixConn, error) {
	return atPath(path, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
}
