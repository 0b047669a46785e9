package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	// quick is how long something may take before it is shown.
	quick     = 400 * time.Millisecond
	frameTime = 100 * time.Millisecond
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// activity is the line on standard error that says what is taking time. It
// only writes, so typing ahead and Ctrl-C work as usual.
type activity struct {
	out *stream
	// mu is held by whoever draws on the terminal.
	mu    sync.Mutex
	drawn bool
}

// show keeps describe's text on the line until stop is called.
func (l *activity) show(describe func() string) (stop func()) {
	if !l.out.dynamic {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		start := time.Now()
		for frame, wait := 0, quick; ; frame, wait = frame+1, frameTime {
			select {
			case <-done:
				l.aside(func() {})
				return
			case <-time.After(wait):
				elapsed := l.out.paint(faint, time.Since(start).Truncate(time.Second).String())
				l.draw(fmt.Sprintf("%c %s %s", spinner[frame%len(spinner)], elapsed, text.Line(describe())))
			}
		}
	})
	return func() { close(done); drawing.Wait() }
}

func (l *activity) draw(line string) {
	if l.mu.TryLock() {
		defer l.mu.Unlock()
		l.drawn = true
		// An echoed ^C must fit too: a line that has wrapped cannot be erased.
		l.out.printf("\r%s%s", fit(line, max(0, l.out.width()-3)), ansi.EraseLineRight)
	}
}

// aside clears the line, and keeps it clear while f uses standard error.
func (l *activity) aside(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.drawn {
		l.drawn = false
		l.out.printf("\r%s", ansi.EraseLineRight)
	}
	f()
}

// Write prints whole lines above the activity's own.
func (l *activity) Write(lines []byte) (int, error) {
	l.aside(func() { l.out.printf("%s\n", text.Block(strings.TrimSuffix(string(lines), "\n"))) })
	return len(lines), nil
}

// note tells the person something that is no result.
func (a *app) note(format string, args ...any) { fmt.Fprintf(a.activity, format, args...) }
