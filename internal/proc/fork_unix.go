//go:build linux || darwin

package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// limitShell sets a limit between the fork and the program, which Go cannot. The program then takes its place.
const limitShell = "/bin/sh"

// fork starts cmd as the leader of a new session, and returns its pid.
func fork(cmd command, pipes *pipes) (pid int, err error) {
	argv, err := withFileLimit(append([]string{cmd.path}, cmd.args...), cmd.openFiles)
	if err != nil {
		return 0, err
	}
	var sys syscall.SysProcAttr
	if cmd.sys != nil {
		sys = *cmd.sys
	}
	sys.Setsid = true
	// Fd also makes these ends blocking, as programs expect them.
	files := []uintptr{pipes.childIn.Fd(), pipes.childOut.Fd(), pipes.childErr.Fd()}
	for _, file := range cmd.extraFiles {
		files = append(files, file.Fd())
	}
	defer runtime.KeepAlive(cmd.extraFiles)

	start := func() (err error) {
		pid, err = syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Dir: cmd.dir, Env: cmd.env, Files: files, Sys: &sys})
		return err
	}
	if cmd.box == nil {
		err = start()
	} else {
		err = cmd.box.Run(start)
	}
	return pid, err
}

// withFileLimit lowers both the soft and the hard limit, since Node and Go raise the one to the other.
func withFileLimit(argv []string, openFiles int) ([]string, error) {
	var ours syscall.Rlimit
	if openFiles == 0 || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &ours) == nil && ours.Max <= uint64(openFiles) {
		return argv, nil
	}
	if _, err := os.Stat(limitShell); err != nil {
		return nil, fmt.Errorf("%w: a limit on open files needs %s", ErrRefused, limitShell)
	}
	return append([]string{limitShell, "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(openFiles)}, argv...), nil
}

// checkAttributes refuses those with which the tree could not be followed or ended.
func checkAttributes(sys *syscall.SysProcAttr) error {
	switch {
	case sys.Setpgid, sys.Foreground, sys.Setctty, sys.Noctty:
		return errors.New("a process group or terminal, but a server leads a session of its own")
	case sys.Ptrace:
		return errors.New("the attribute Ptrace, which would leave the server stopped")
	case sys.Credential != nil && os.Geteuid() != 0 && int(sys.Credential.Uid) != os.Geteuid():
		return errors.New("another user, whose processes only root can end")
	}
	return checkOwnAttributes(sys)
}

// accountOf returns who the child runs as, or nil for the host's own user.
func accountOf(cmd command) (*sandbox.Account, error) {
	switch {
	case cmd.sys == nil:
		return nil, nil
	case cmd.sys.Chroot != "":
		return nil, fmt.Errorf("%w: a sandbox cannot be used with Chroot", ErrRefused)
	case cmd.sys.Credential == nil || int(cmd.sys.Credential.Uid) == os.Geteuid():
		return nil, nil
	}
	return &sandbox.Account{UID: int(cmd.sys.Credential.Uid), GID: int(cmd.sys.Credential.Gid)}, nil
}
