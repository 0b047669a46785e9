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
	// showDelay is how long something may take before it is shown.
	showDelay = 400 * time.Millisecond
	frameTime = 100 * time.Millisecond
	// maxHeld bounds the lines that wait while the line is paused. Later ones are dropped.
	maxHeld = 1 << 20
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// activity is the line on standard error that says what is taking time. It
// only writes, so typing ahead and Ctrl-C work as usual.
type activity struct {
	out *stream
	// pausing is held through pause, which may last as long as a person needs for a form.
	pausing sync.Mutex

	mu     sync.Mutex
	drawn  bool
	paused bool // something else has the terminal
	held   strings.Builder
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
		for frame, wait := 0, showDelay; ; frame, wait = frame+1, frameTime {
			select {
			case <-done:
				l.pause(func() {})
				return
			case <-time.After(wait):
				elapsed := l.out.paint(faint, time.Since(start).Truncate(time.Second).String())
				l.draw(fmt.Sprintf("%c %s %s", spinner[frame%len(spinner)], elapsed, text.Line(describe())))
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

func (l *activity) draw(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.paused {
		l.drawn = true
		// An echoed ^C must fit too: a line that has wrapped cannot be erased.
		l.out.printf("\r%s%s", fit(line, max(0, l.out.width()-3)), ansi.EraseLineRight)
	}
}

// pause clears the line, and keeps it clear while f uses standard error.
func (l *activity) pause(f func()) {
	l.pausing.Lock()
	defer l.pausing.Unlock()
	l.setPaused(true)
	defer l.setPaused(false)
	f()
}

func (l *activity) setPaused(paused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.paused = paused
}

// Write prints whole lines above the activity's own. During a pause it holds them
// and does not wait: a supervisor that is blocked on its log cannot withdraw a question.
func (l *activity) Write(lines []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held.Len() < maxHeld {
		l.held.WriteString(text.Block(strings.TrimSuffix(string(lines), "\n")) + "\n")
	}
	if !l.paused {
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
