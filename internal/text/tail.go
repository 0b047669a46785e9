package text

import (
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

const (
	// TailLines is how many lines a Tail keeps.
	TailLines = 20
	// Gap stands for lines that a Tail has left out.
	Gap = "…"
	// reasonLines keeps the rest of a message that has several lines.
	reasonLines = 4
	// reasonLife is how many lines may follow an error before it is taken for
	// one that the program survived.
	reasonLife = 200
)

// errorLine matches the line that states an error, as opposed to the source
// lines and stack frames around it.
var errorLine = lazy.Regexp(`^(?:` +
	// Node, Python and Java. Python puts bars before the members of an exception group.
	`[ |]*(?:Uncaught |\[cause\]: |Caused by: |Exception in thread "[^"]*" )?[\w.$]*(?:Error|Exception)(?: \[\w+\])?(?::|$)` +
	// Go, Rust and command-line parsers.
	`|(?:panic|fatal error|error|ERROR|FATAL):` +
	`)`)

// A Python traceback ends in its own error, whatever that is called, and so outdates an earlier one.
const pythonTraceback = "Traceback (most recent call last):"

// Tail keeps the last lines of a program's stderr. A crash often states its
// reason first and then prints a long stack, so the latest error stays in view
// when later lines would push it out.
type Tail struct {
	last   []string
	reason []string // the latest error line, and those that came next
	age    int      // how many lines have come, from the error line on
}

// Add takes the next line.
func (t *Tail) Add(line string) {
	if len(t.last) == TailLines {
		t.last = slices.Delete(t.last, 0, 1)
	}
	t.last = append(t.last, line)

	t.age++
	switch {
	case errorLine().MatchString(line[:min(len(line), 200)]):
		t.reason, t.age = []string{line}, 1
	case t.age > reasonLife || line == pythonTraceback:
		t.reason = nil
	case t.reason != nil && t.age <= reasonLines:
		t.reason = append(t.reason, line)
	}
}

// Lines returns the last n lines, for n from 6 to TailLines. If the latest error
// is not among them, it and a Gap take the place of the first ones.
func (t *Tail) Lines(n int) []string {
	last := t.last[max(0, len(t.last)-n):]
	if t.reason == nil || t.age <= n {
		return slices.Clone(last)
	}
	return slices.Concat(t.reason, []string{Gap}, last[len(t.reason)+1:])
}

// Reason returns the one line that best says why the program ended: the latest
// error, or else the last line.
func (t *Tail) Reason() string {
	switch {
	case t.reason != nil:
		return t.reason[0]
	case t.last != nil:
		return t.last[len(t.last)-1]
	}
	return ""
}
