package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// style is an SGR parameter. Only the basic ones are used: they suit any
// background, so the terminal is never asked about its own.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// stream is standard output or standard error.
type stream struct {
	file     *os.File
	terminal bool
	dynamic  bool // it obeys escape sequences
	colour   bool
	err      error // of the first write that failed
	// midLine is set if the other stream has left a line open here, which the next write ends.
	midLine atomic.Bool
}

func newStream(file *os.File) *stream {
	s := &stream{file: file, terminal: term.IsTerminal(int(file.Fd()))}
	s.dynamic = s.terminal && os.Getenv("TERM") != "dumb" && enableEscapes(file)
	s.colour = s.dynamic && os.Getenv("NO_COLOR") == ""
	return s
}

func (s *stream) printf(format string, args ...any) {
	if s.midLine.Swap(false) {
		format = "\n" + format
	}
	if _, err := fmt.Fprintf(s.file, format, args...); err != nil {
		s.err = cmp.Or(s.err, err)
	}
}

// joins reports whether both streams lead to one place, as after 2>&1.
func (s *stream) joins(other *stream) bool {
	mine, _ := s.file.Stat()
	theirs, _ := other.file.Stat()
	return os.SameFile(mine, theirs)
}

// result prints a server's text: exactly for a program, and with its control characters spelled out for a terminal.
func (s *stream) result(content string) {
	if s.terminal && content != "" {
		content = strings.TrimSuffix(text.Block(content), "\n") + "\n"
	}
	s.printf("%s", content)
}

// json prints v on one line, or indented on a terminal.
func (s *stream) json(v any) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if s.terminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(v); err != nil {
		return err
	}
	s.result(b.String())
	return nil
}

func (s *stream) paint(st style, content string) string {
	if !s.colour || content == "" {
		return content
	}
	return "\x1b[" + string(st) + "m" + content + "\x1b[m"
}

// width is the terminal's, or 0 if lines may have any length.
func (s *stream) width() int {
	width, _, _ := term.GetSize(int(s.file.Fd()))
	return max(width, 0)
}

// wrap indents text that is already safe, and folds it to the terminal.
func (s *stream) wrap(indent, content string) string {
	if room := s.width() - ansi.StringWidth(indent); room >= 20 {
		content = ansi.Wrap(content, room, "")
	}
	return indent + strings.ReplaceAll(content, "\n", "\n"+indent) + "\n"
}

// table prints rows of safe cells in columns, each on one line of the terminal.
func (s *stream) table(rows [][]string) {
	var b strings.Builder
	width := s.width()
	for _, line := range columns(rows) {
		b.WriteString(fit(line, width) + "\n")
	}
	s.printf("%s", b.String())
}

func fit(line string, width int) string {
	if width == 0 {
		return line
	}
	return ansi.Truncate(line, width, "…")
}

// columns pads every cell but the last of its row.
func columns(rows [][]string) []string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	lines := make([]string, len(rows))
	for r, row := range rows {
		var b strings.Builder
		for i, cell := range row {
			b.WriteString(cell)
			if i < len(row)-1 && widths[i] > 0 {
				b.WriteString(strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
			}
		}
		lines[r] = strings.TrimRight(b.String(), " ")
	}
	return lines
}

// firstLine returns the start of a server's description, safe to show.
func firstLine(description string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(description), "\n")
	return text.Line(strings.TrimSpace(line))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func collect[A, B any](list []A, f func(A) B) []B {
	collected := make([]B, len(list))
	for i, a := range list {
		collected[i] = f(a)
	}
	return collected
}
