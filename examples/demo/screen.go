package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/mcpvisor/mcpvisor/commands"
)

// screen prints the demo: with emphasis and at a reader's pace on a terminal,
// and plainly anywhere else.
type screen struct {
	w                io.Writer
	pause            time.Duration
	bold, dim, reset string
}

func newScreen(f *os.File) screen {
	s := screen{w: f}
	if term.IsTerminal(int(f.Fd())) {
		s.pause = 700 * time.Millisecond
		if os.Getenv("NO_COLOR") == "" {
			s.bold, s.dim, s.reset = "\x1b[1m", "\x1b[2m", "\x1b[0m"
		}
	}
	return s
}

func (s screen) heading(title string) {
	time.Sleep(s.pause)
	fmt.Fprintf(s.w, "\n%s%s%s\n", s.bold, title, s.reset)
}

func (s screen) line(label, format string, args ...any) {
	fmt.Fprintf(s.w, "  %s%-9s%s %s\n", s.dim, label, s.reset, fmt.Sprintf(format, args...))
}

func (s screen) status(status commands.Status) {
	detail := ""
	if status.Cause != nil {
		detail = ": " + status.Cause.Error()
	} else if status.State == commands.Connected {
		detail = fmt.Sprintf(", pid %d, protocol %s", status.PID, status.Protocol)
	}
	s.line("status", "%s is %s%s", status.Server, status.State, detail)
}
