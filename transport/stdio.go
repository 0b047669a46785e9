package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/proc"
)

// ExitError says that a server's process ended.
type ExitError struct{ commands.Exit }

// Error gives the signal or the exit code.
func (e *ExitError) Error() string {
	if e.Signal != "" {
		return "the process was ended by " + e.Signal
	}
	return fmt.Sprintf("the process exited with code %d", e.Code)
}

// stdio is a child process, with one goroutine reading it and one writing to it.
type stdio struct {
	*outbox
	process  *proc.Process
	receiver Receiver
	limit    int
	grace    time.Duration

	started time.Time
	heard   atomic.Int64 // when the last line came, as a time.Duration since started
	ended   chan struct{}
}

func dialStdio(s config.Server, opts Options, r Receiver) (Conn, error) {
	if opts.Stderr == nil {
		opts.Stderr = func(string) {}
	}
	process, err := proc.Start(proc.Spec{
		Command: s.Command, Args: s.Args, Dir: s.Cwd,
		Env: s.Env, Inherit: s.InheritEnv, Lookup: opts.Env, Stderr: opts.Stderr,
	})
	if errors.Is(err, proc.ErrNotFound) {
		return nil, fmt.Errorf("%w: %w", ErrHopeless, err)
	} else if err != nil {
		return nil, err
	}
	c := &stdio{
		outbox: newOutbox(), process: process, receiver: r,
		limit: s.Limits.MessageBytes, grace: s.Timeouts.Stop,
		started: time.Now(), ended: make(chan struct{}),
	}
	go c.run()
	return c, nil
}

func (c *stdio) run() {
	defer close(c.ended)
	written := make(chan int64)
	go func() {
		n, err := c.drain(c.process.Stdin, c.process.Done(), c.doomed)
		if err != nil {
			c.process.Stop(c.grace) // it has closed its stdin, and is of no more use
		}
		written <- n
	}()

	cause := c.read(c.process.Stdout)
	if cause == nil {
		// Stdout ends a moment before the process does; its own exit says more than our kill.
		select {
		case <-c.process.Done():
		case <-time.After(c.grace):
			c.process.Stop(c.grace)
			cause = errors.New("the process closed its stdout")
		}
	}
	c.process.Stop(0)
	if cause == nil {
		code, signal := c.process.Exit()
		cause = &ExitError{commands.Exit{Code: code, Signal: signal}}
	}
	c.settle(<-written - int64(c.process.Unread()))
	c.process.Close()
	c.receiver.Ended(cause)
}

// doomed reports whether the process is dying. A killed process can still take
// one read from its pipe, which would leave that call's outcome unknown. The
// check is spared where the server has only just spoken.
func (c *stdio) doomed() bool {
	const moment = 25 * time.Microsecond
	return time.Since(c.started)-time.Duration(c.heard.Load()) > moment && c.process.Dying()
}

// read delivers stdout until it ends, or returns why it cannot go on.
func (c *stdio) read(stdout io.Reader) error {
	lines := newLineReader(stdout, c.limit)
	defer lines.release()
	var indented []byte // the lines so far of a pretty-printed message
	for {
		line, err := lines.next()
		switch {
		case errors.Is(err, errLongLine):
			if err = c.refuse(line, lines); errors.Is(err, errLongLine) {
				return fmt.Errorf("%w: the process writes a line without end", commands.ErrTooLarge)
			}
		case string(line) == "{":
			indented = line
		case indented != nil && len(indented) < c.limit && continuesIndented(line):
			if indented = append(indented, line...); line[0] == '}' {
				deliver(indented, c.receiver)
				indented = nil
			}
		default:
			indented = nil
			deliver(line, c.receiver)
		}
		c.heard.Store(int64(time.Since(c.started)))
		if err != nil {
			return nil //nolint:nilerr // any end of the pipe is the end of the process
		}
	}
}

func continuesIndented(line []byte) bool {
	return string(line) == "}" || len(bytes.TrimLeft(line, " \t")) < len(line)
}

// refuse fails the request that a long line answers, as early as its id is known.
func (c *stdio) refuse(head []byte, lines *lineReader) error {
	id := sniffID(head, nil)
	if id != 0 || resultFirst().Match(head) {
		c.receiver.Failed(id, tooLarge(c.limit))
	} else {
		c.receiver.Noise(head)
	}
	tail, err := lines.skip()
	if last := sniffID(head, tail); last != id {
		c.receiver.Failed(last, tooLarge(c.limit))
	}
	return err
}

func (c *stdio) Negotiated(string) {}

func (c *stdio) PID() int { return c.process.PID() }

func (c *stdio) Close(grace time.Duration) {
	c.process.Stop(grace)
	<-c.ended
}
