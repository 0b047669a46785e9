//go:build unix

package control

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

var errRefused error = syscall.ECONNREFUSED

// checkPrivate refuses a folder in which another account could put a socket, or reach ours.
func checkPrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another account (uid %d): remove it, or set XDG_RUNTIME_DIR to a folder of your own", dir, stat.Uid)
	}
	if info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other accounts can reach %s: run chmod 700 on it", dir)
	}
	return nil
}

// checkPeer refuses a connection whose other end is another account's.
func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var uid int
	if failure := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) }); failure != nil {
		return failure
	}
	if err == nil && uid != os.Geteuid() {
		return fmt.Errorf("its other end belongs to another account (uid %d)", uid)
	}
	return err
}
