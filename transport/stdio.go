package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
	"github.com/mcpvisor/mcpvisor/internal/wire"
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
	*writeQueue
	process  *proc.Process
	receiver Receiver
	log      *zap.Logger
	spared   func(commands.Process, func() bool)
	limit    func() int
	grace    time.Duration
	closed   chan struct{} // closed after Receiver.Ended
}

func dialStdio(s config.Server, opts Options, r Receiver) (Conn, error) {
	spec := proc.Spec{Command: s.Command, Args: s.Args, Dir: s.Cwd, Env: s.Env, Inherit: s.InheritEnv, Lookup: opts.Env, Environ: s.Environ}
	spec.Hook, spec.OpenFiles, spec.Sandbox = opts.Process.OnExec, s.Limits.OpenFiles, sandboxRules(s, opts.Process)
	spec.Stderr = func(line string) {
		if opts.Stderr != nil {
			_ = guard.Run(opts.Logger, "the handler of stderr", func() { opts.Stderr(line) })
		}
	}
	var process *proc.Process
	err := contain(opts.Logger, "starting the process", func() (err error) {
		process, err = proc.Start(spec)
		return err
	})
	if errors.Is(err, proc.ErrNotFound) || errors.Is(err, proc.ErrRefused) || errors.Is(err, sandbox.ErrRefused) {
		return nil, fmt.Errorf("%w: %w", ErrHopeless, err)
	} else if err != nil {
		return nil, err
	}
	if opts.Launched != nil {
		opts.Launched(process)
	}
	c := &stdio{
		writeQueue: newWriteQueue(), process: process, receiver: r, log: opts.Logger, spared: opts.Spared,
		limit: opts.MessageLimit, grace: s.Timeouts.Stop, closed: make(chan struct{}),
	}
	go c.run()
	return c, nil
}

func (c *stdio) run() {
	defer close(c.closed)
	written := make(chan int64)
	go func() {
		n := int64(math.MaxInt64) // after a panic, anything may have been written
		err := contain(c.log, "the writer", func() (err error) {
			n, err = c.writeTo(c.process.Stdin, c.process.Done(), c.process.Dying)
			return err
		})
		if err != nil {
			c.process.Stop(c.grace) // it has closed its stdin, and is of no more use
		}
		written <- n
	}()

	cause := contain(c.log, "the reader", func() error { return c.read(c.process.Stdout) })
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
	c.end(<-written - int64(c.process.Unread()))
	c.process.Close()
	c.reportLeftovers()
	c.receiver.Ended(cause)
}

// reportLeftovers tells of whatever outlives the closed process.
func (c *stdio) reportLeftovers() {
	if err := c.process.ContainerError(); err != nil {
		c.log.Warn("the server's container may still be running", zap.Error(err))
	}
	if c.spared == nil {
		return
	}
	for _, p := range c.process.Spared() {
		_ = guard.Run(c.log, "the handler of spared processes", func() {
			c.spared(commands.Process{PID: p.PID, Name: p.Name}, p.Running)
		})
	}
}

// read delivers stdout until it ends, or returns why it cannot go on.
func (c *stdio) read(stdout io.Reader) error {
	lines := wire.NewLineReader(stdout, c.limit)
	defer lines.Release()
	var indented []byte // the lines so far of a pretty-printed message
	for {
		line, err := lines.Next()
		switch {
		case errors.Is(err, wire.ErrLongLine):
			err = c.skipLongLine(line, lines)
		case string(line) == "{":
			indented = bytes.Clone(line)
		case indented != nil && len(indented) < c.limit() && continuesIndented(line):
			indented = append(indented, line...)
			if line[0] == '}' {
				deliver(indented, c.receiver)
				indented = nil
			}
		default:
			indented = nil
			deliver(bytes.Clone(line), c.receiver)
		}
		if errors.Is(err, wire.ErrEndlessLine) {
			return fmt.Errorf("%w: the process writes a line without end", commands.ErrTooLarge)
		} else if err != nil {
			return nil //nolint:nilerr // any end of the pipe is the end of the process
		}
	}
}

func continuesIndented(line []byte) bool {
	return string(line) == "}" || len(bytes.TrimLeft(line, " \t")) < len(line)
}

// skipLongLine fails the request that a long line answers, as early as its id is known.
func (c *stdio) skipLongLine(head []byte, lines *wire.LineReader) error {
	idFromHead := wire.SniffReplyID(head, nil)
	if wire.StartsAsReply(head) {
		c.receiver.Failed(idFromHead, tooLarge(c.limit()))
	} else {
		c.receiver.Noise(head)
	}
	tail, err := lines.Skip()
	if id := wire.SniffReplyID(head, tail); id != idFromHead {
		c.receiver.Failed(id, tooLarge(c.limit()))
	}
	return err
}

func (c *stdio) Unread(r *Request) bool { return c.unread(r, c.process.Buffered) }

func (c *stdio) Negotiated(string) {}

func (c *stdio) PID() int { return c.process.PID() }

func (c *stdio) Close(grace time.Duration) {
	c.process.Stop(grace)
	<-c.closed
}
