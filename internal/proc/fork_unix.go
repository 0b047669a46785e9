//go:build linux || darwin

package proc

import "syscall"

// fork starts cmd as the leader of a new session, and returns its pid.
func fork(cmd command, pipes *pipes) (int, error) {
	return syscall.ForkExec(cmd.path, append([]string{cmd.path}, cmd.args...), &syscall.ProcAttr{
		Dir: cmd.dir,
		Env: cmd.env,
		// Fd also makes these ends blocking, as programs expect them.
		Files: []uintptr{pipes.childIn.Fd(), pipes.childOut.Fd(), pipes.childErr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}
