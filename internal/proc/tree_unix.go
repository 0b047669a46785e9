//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// tree is a session whose id, like that of its first process group, is the
// leader's pid. The leader is reaped last: until then, even as a zombie, it
// keeps that id from being given to a stranger. On Linux the tree also has the
// processes that have left the session, which its mark tells.
type tree struct {
	pid      int
	exited   chan struct{}   // the leader has exited, and is not yet reaped
	silent   <-chan struct{} // nobody holds stderr any more
	check    deathCheck      // of the leader
	readers  *readers
	mark     mark
	detached *detached
}

func startTree(cmd command, pipes *pipes, silent <-chan struct{}) (*tree, error) {
	hostGuard.acquire()
	mark := markTree(&cmd)
	pid, err := fork(cmd, pipes)
	if err != nil {
		hostGuard.release()
		return nil, explainExec(cmd.path, err)
	}
	mark.stamp(pid)
	closeFiles(pipes.childOut, pipes.childErr) // first, which frees descriptors for what follows
	detached := newDetached(mark, cmd.env)
	hostGuard.add(ward{pid: pid, birth: birthOf(pid), mark: mark, display: detached.hasDisplay()})
	t := &tree{
		pid: pid, exited: make(chan struct{}), silent: silent,
		check: openDeathCheck(pid), readers: newReaders(pid, mark, pipes.childIn),
		mark: mark, detached: detached,
	}
	go func() {
		awaitChild(pid)
		close(t.exited)
		t.readers.leaderExited()
	}()
	return t, nil
}

func explainExec(path string, err error) error {
	switch {
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%w: the interpreter that %q names is missing, or its #! line ends in CRLF", ErrNotFound, path)
	case errors.Is(err, unix.ENOEXEC):
		return fmt.Errorf("%w: %q is neither a program for this machine nor a script with a #! line", ErrNotFound, path)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w: %q: %w", ErrNotFound, path, err)
	}
	return err
}

// dying reports whether the leader is. It gives a leader that seems so a moment
// to prove it, since an exec from one of several threads looks the same at first.
func (t *tree) dying() bool {
	const moment = 100 * time.Millisecond
	if !t.check.dying() {
		return false
	}
	select {
	case <-t.exited:
		return true
	case <-time.After(moment):
		return t.check.dying()
	}
}

func (t *tree) awaitDyingReaders(answered func() bool) { t.readers.awaitDying(answered) }

func (t *tree) terminate() {
	members, _ := t.members()
	t.signal(members, unix.SIGTERM, unix.SIGCONT)
	ctx, cancel := context.WithTimeout(context.Background(), killWait)
	defer cancel()
	t.detached.signal(ctx, unix.SIGTERM, unix.SIGCONT)
}

func (t *tree) spared() []Spared { return t.detached.spared }

// signal reaches the leader's group at one stroke, and the given members of
// other groups one by one. If other code in the host has reaped the leader,
// the group's id is no longer safe to use, and all go one by one.
func (t *tree) signal(members []int, signals ...unix.Signal) {
	reserved := isChild(t.pid)
	if reserved {
		for _, sig := range signals {
			_ = unix.Kill(-t.pid, sig)
		}
	}
	for _, pid := range members {
		if group, err := unix.Getpgid(pid); err == nil && (group != t.pid || !reserved) {
			signalIf(t.hasInSession, pid, signals...)
		}
	}
}

// signalIf signals a process if it still belongs to the tree. It takes a handle on
// the process before it asks, so that the process checked is the one signalled.
func signalIf(belongs func(pid int) bool, pid int, signals ...unix.Signal) {
	p, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer func() { _ = p.Release() }()
	if !belongs(pid) {
		return
	}
	for _, sig := range signals {
		_ = p.Signal(sig)
	}
}

func (t *tree) hasInSession(pid int) bool { return sessionOf(pid) == t.pid }

// members lists the session but for its leader, zombies included, and reports
// whether the system can tell.
func (t *tree) members() (pids []int, known bool) {
	if !isChild(t.pid) && sessionOf(t.pid) != 0 {
		return nil, true // reaped by other code, and the id is now a stranger's
	}
	return listMembers(t.pid)
}

// sessionOf returns 0 for a process that does not exist.
func sessionOf(pid int) int {
	sid, _ := unix.Getsid(pid)
	return max(sid, 0)
}

// awaitRest reports whether all that outlived the leader ended before ctx did.
func (t *tree) awaitRest(ctx context.Context) bool {
	return t.settle(ctx, false) && t.detached.settle(ctx, false)
}

// settle waits until a listing shows only zombies, and reaps those that are
// the host's. It does not wait for the others: their parent may never reap.
func (t *tree) settle(ctx context.Context, kill bool) bool {
	for ctx.Err() == nil {
		members, known := t.members()
		if !known {
			// Whoever still holds stderr is the only sign of life there is.
			return kill || await(ctx, t.silent)
		}
		living := slices.DeleteFunc(slices.Clone(members), func(pid int) bool { return !running(pid) })
		if len(living) == 0 {
			for _, pid := range members {
				reapOrphan(pid, t.pid)
			}
			return true
		}
		if kill {
			t.signal(living, unix.SIGKILL)
		}
		for _, pid := range living {
			for ctx.Err() == nil && sessionOf(pid) == t.pid && running(pid) {
				pauseFor(ctx, pid)
			}
		}
	}
	return false
}

// reapOrphan reaps pid if it is a zombie of that session and the host's child.
func reapOrphan(pid, sid int) {
	if sessionOf(pid) == sid {
		_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
	}
}

// destroy kills what is left and reaps the leader. It is the last use of the id.
func (t *tree) destroy(ctx context.Context) (code int, signal string) {
	t.signal(nil, unix.SIGKILL)
	exited := await(ctx, t.exited)
	if !exited {
		// A leader out of reach does not excuse the others.
		members, _ := t.members()
		t.signal(members, unix.SIGKILL)
	}
	t.settle(ctx, true)
	t.killDetached()
	hostGuard.remove(func(w ward) bool { return w.pid == t.pid })
	if !exited {
		go func() {
			<-t.exited
			t.reap()
		}()
		return -1, ""
	}
	code, signal = t.reap()
	// Orphans that no listing showed: the host's own children in this group.
	for ctx.Err() == nil && sessionOf(t.pid) == 0 {
		pid, err := unix.Wait4(-t.pid, nil, unix.WNOHANG, nil)
		if err != nil {
			break
		}
		if pid == 0 {
			sleep(ctx, time.Millisecond)
		}
	}
	return code, signal
}

// killDetached has its own time, so that a member out of reach does not excuse them.
func (t *tree) killDetached() {
	ctx, cancel := context.WithTimeout(context.Background(), killWait)
	defer cancel()
	t.detached.settle(ctx, true)
}

func (t *tree) reap() (code int, signal string) {
	var status unix.WaitStatus
	_, err := unix.Wait4(t.pid, &status, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(t.pid, &status, 0, nil)
	}
	switch {
	case err != nil:
		return -1, ""
	case !status.Signaled():
		return status.ExitStatus(), ""
	case unix.SignalName(status.Signal()) == "":
		return -1, fmt.Sprintf("signal %d", status.Signal())
	}
	return -1, unix.SignalName(status.Signal())
}

func (t *tree) close() {
	t.readers.close()
	t.check.close()
	hostGuard.release()
}
