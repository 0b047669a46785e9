package supervisor

import (
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/output"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// stderrTail keeps the last lines that a process wrote to stderr, and its
// latest error. They are masked when read, which a flood never is.
type stderrTail struct {
	log    *zap.Logger
	masker *redact.Masker

	mu   sync.Mutex
	tail text.Tail
}

func (t *stderrTail) add(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if entry := t.log.Check(zap.DebugLevel, "stderr"); entry != nil {
		entry.Write(output.Field(output.Stderr), zap.String("text", t.masker.Line(line)))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tail.Add(line)
}

func (t *stderrTail) lines() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	lines := t.tail.Lines(text.TailLines)
	t.mu.Unlock()
	for i, line := range lines {
		masked := t.masker.Hide(line) // first, since a secret may hold a tab
		lines[i] = t.masker.Line(strings.ReplaceAll(masked, "\t", "    "))
	}
	return lines
}
