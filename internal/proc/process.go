package proc

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// killWait bounds the wait for a tree that has been killed. Only a process
// stuck in the kernel, or one that the host may not signal, lasts that long.
const killWait = 5 * time.Second

// pollEvery paces the waits for a stopping tree where the system has no event.
const pollEvery = 5 * time.Millisecond

// Spec describes a child.
type Spec struct {
	// Command is looked up on the PATH of the child's own environment. A
	// relative path is taken from Dir.
	Command string
	Args    []string
	// Dir is the working directory; empty means the host's.
	Dir string
	// Env is set last, over whatever is inherited.
	Env map[string]string
	// Inherit names host variables to pass on beyond the safe set; "*" is all.
	Inherit []string
	// Lookup reads the host's environment; nil means the real one. It cannot
	// list names, so "*" asks it for those of the real environment.
	Lookup func(string) (string, bool)
	// Environ, if it is not nil, is the host's environment, whatever Lookup says.
	Environ []string
	// Stderr gets each line of stderr, without its ending and cut to 8 KiB,
	// from one goroutine and before Done. It must not wait for Done.
	Stderr func(line string)

	// Hook, if set, may change the command before the limit and the sandbox apply.
	Hook func(*exec.Cmd) error
	// OpenFiles, unless 0, is the most files that each process of the tree may have open.
	OpenFiles int
	// Sandbox, unless nil, confines the tree.
	Sandbox *sandbox.Rules
}

// Process is a child and its tree. Its methods are safe for concurrent use.
type Process struct {
	// Stdin also has SetWriteDeadline. Stop and Done close it, which fails a
	// blocked Write. That never counts fewer bytes than the child may have read.
	Stdin io.WriteCloser
	// Stdout is for one reader. After Done it yields what was already written
	// and then io.EOF, whoever still holds the pipe.
	Stdout io.Reader

	tree           *tree
	container      *container
	pipes          *pipes
	box            *sandbox.Box
	releaseBox     func() // takes it off the watcher's list
	stdout, stderr *output

	stop      chan time.Duration // holds the grace of the first Stop
	hurry     context.CancelFunc // ends every grace
	done      chan struct{}
	closeOnce sync.Once
	closeErr  error // written in closeOnce

	// Written before done is closed.
	code, unread int
	signal       string
}

// Start runs the child. The caller owes it a Close.
func Start(spec Spec) (*Process, error) {
	if i := slices.IndexFunc(spec.Args, hasNUL); i >= 0 {
		return nil, fmt.Errorf("argument %d contains a NUL byte", i+1)
	}
	env, err := environment(spec)
	if err != nil {
		return nil, err
	}
	cmd, err := resolve(spec, env)
	if err != nil {
		return nil, err
	}
	if err := cmd.bound(spec); err != nil {
		return nil, err
	}
	pipes, err := openPipes()
	if err != nil {
		cmd.box.Close()
		return nil, fmt.Errorf("start %q: create pipes: %w", spec.Command, err)
	}
	logged := make(chan struct{})
	container, releaseBox := labelContainer(&cmd), guardBox(cmd.box)
	tree, err := startTree(cmd, pipes, logged)
	if err != nil {
		container.forget()
		pipes.close()
		cmd.box.Close()
		releaseBox()
		return nil, fmt.Errorf("start %q: %w", spec.Command, err)
	}
	unhurried, hurry := context.WithCancel(context.Background())
	p := &Process{
		Stdin:  pipes.input(),
		tree:   tree,
		pipes:  pipes,
		box:    cmd.box,
		stdout: &output{file: pipes.stdout},
		stderr: &output{file: pipes.stderr},
		stop:   make(chan time.Duration, 1),
		hurry:  hurry,
		done:   make(chan struct{}),
	}
	p.Stdout, p.container, p.releaseBox = p.stdout, container, releaseBox
	go func() {
		defer close(logged)
		readLines(p.stderr, spec.Stderr)
	}()
	go p.supervise(unhurried, logged)
	return p, nil
}

func hasNUL(s string) bool { return strings.Contains(s, "\x00") }

// supervise alone signals and reaps the tree, so no signal can follow the
// reaping that frees the leader's id for reuse. When unhurried ends, so does every grace.
func (p *Process) supervise(unhurried context.Context, logged <-chan struct{}) {
	defer close(p.done)
	select {
	case <-p.tree.exited:
	case <-unhurried.Done():
	case grace := <-p.stop:
		_ = p.pipes.stdin.Close()
		if !p.goneWithin(unhurried, grace) && unhurried.Err() == nil {
			p.tree.terminate()
			p.goneWithin(unhurried, grace)
		}
	}
	limit, cancel := context.WithTimeout(context.Background(), killWait)
	defer cancel()
	p.code, p.signal = p.tree.destroy(limit)

	_ = p.pipes.stdin.Close()
	p.unread = p.pipes.takeUnread()
	p.stdout.finish()
	p.stderr.finish()
	<-logged
}

func (p *Process) goneWithin(unhurried context.Context, grace time.Duration) bool {
	ctx, cancel := context.WithTimeout(unhurried, grace)
	defer cancel()
	return await(ctx, p.tree.exited) && p.tree.awaitRest(ctx)
}

// await reports whether event came before ctx ended.
func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

func sleep(ctx context.Context, d time.Duration) { await(ctx, time.After(d)) }

// PID returns the id of the leader, the process that Start created.
func (p *Process) PID() int { return p.tree.pid }

// Stop closes stdin, waits for grace, sends the tree SIGTERM and SIGCONT, waits
// for grace again and kills it. Windows has no SIGTERM and kills after the
// first wait. Stop returns after Done, as soon as the tree is gone. The first
// call sets the grace, but a grace of 0 kills at once whenever it comes.
func (p *Process) Stop(grace time.Duration) {
	if grace <= 0 {
		p.hurry()
	} else {
		select {
		case p.stop <- grace:
		default:
		}
	}
	<-p.done
}

// Done is closed once the leader is reaped and the rest of the tree is gone.
// When the leader exits outside a Stop, the rest is killed at once. A process
// that SIGKILL cannot end is given up after five seconds.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit waits for Done and tells how the leader ended: with a code, or with -1
// and a signal such as "SIGKILL". It gives -1 alone if the leader could not be
// killed, or if other code in the host took its status.
func (p *Process) Exit() (code int, signal string) {
	<-p.done
	return p.code, p.signal
}

// Buffered returns how many bytes written to Stdin wait in the pipe, unread, at
// this moment. It is 0 after Done.
func (p *Process) Buffered() int { return p.pipes.bufferedInput() }

// Unread waits for Done and returns how many of the last bytes written to
// Stdin nobody has read or ever will. It is never too high.
func (p *Process) Unread() int {
	<-p.done
	return p.unread
}

// Dying reports that the leader has exited or has been dealt a fatal signal, so
// that the tree will not act on further input. Call it before each write to Stdin.
//
// On Linux it also covers a server below a launcher. If a process that may be
// the server is dying, Dying first waits until that can take no more input, so
// that what is written next is either read by the living or counted by Unread.
// While all live, it costs one system call for each such process and the leader.
func (p *Process) Dying() bool {
	p.tree.awaitDyingReaders(p.stdout.takeActivity)
	// In this order, since the system forgets a leader that is reaped meanwhile.
	if p.tree.dying() {
		return true
	}
	select {
	case <-p.tree.exited:
		return true
	default:
		return false
	}
}

// Close kills the tree, stops its container if it has one, and releases all descriptors
// and goroutines. Output not yet read is lost. It may be repeated.
func (p *Process) Close() {
	p.Stop(0)
	p.closeOnce.Do(func() {
		p.pipes.close()
		p.tree.close()
		p.box.Close()
		p.releaseBox()
		p.closeErr = p.container.stop()
	})
}

// ContainerError calls Close, and tells why the tree's container may still be running.
func (p *Process) ContainerError() error {
	p.Close()
	return p.closeErr
}
