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
	// maxHeld bounds the lines that wait for an aside. Later ones are dropped.
	maxHeld = 1 << 20
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// activity is the line on standard error that says what is taking time. It
// only writes, so typing ahead and Ctrl-C work as usual.
type activity struct {
	out *stream
	// turn is held through an aside, which lasts as long as a person takes over a form.
	turn sync.Mutex

	mu    sync.Mutex
	drawn bool
	lent  bool // an aside has the terminal
	held  strings.Builder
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
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lent {
		l.drawn = true
		// An echoed ^C must fit too: a line that has wrapped cannot be erased.
		l.out.printf("\r%s%s", fit(line, max(0, l.out.width()-3)), ansi.EraseLineRight)
	}
}

// aside clears the line, and keeps it clear while f uses standard error.
func (l *activity) aside(f func()) {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.lend(true)
	defer l.lend(false)
	f()
}

func (l *activity) lend(lent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.lent = lent
}

// Write prints whole lines above the activity's own. It never waits for an
// aside, since a supervisor that is held up in its log cannot withdraw a question.
func (l *activity) Write(lines []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held.Len() < maxHeld {
		l.held.WriteString(text.Block(strings.TrimSuffix(string(lines), "\n")) + "\n")
	}
	if !l.lent {
		l.flush()
	}
	return len(lines), nil
}

// flush clears the line and prints what is held. The caller has mu.
func (l *activity) flush() {
	if l.drawn {
		l.drawn = false
		l.out.printf("\r%s", ansi.EraseLineRight)
	}
	if l.held.Len() > 0 {
		l.out.printf("%s", l.held.String())
		l.held.Reset()
	}
}

// note tells the person something that is no result.
func (a *app) note(format string, args ...any) { fmt.Fprintf(a.activity, format, args...) }
