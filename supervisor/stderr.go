package supervisor

import (
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/redact"
)

const stderrLines = 20

// stderrTail keeps the last lines that a process wrote to stderr. They are
// masked when read, which a flood never is.
type stderrTail struct {
	log    *zap.Logger
	masker *redact.Masker

	mu   sync.Mutex
	tail []string
}

func (t *stderrTail) add(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	if entry := t.log.Check(zap.DebugLevel, "stderr"); entry != nil {
		entry.Write(zap.String("text", t.masker.Line(line)))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.tail) == stderrLines {
		t.tail = slices.Delete(t.tail, 0, 1)
	}
	t.tail = append(t.tail, line)
}

func (t *stderrTail) lines() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	lines := slices.Clone(t.tail)
	t.mu.Unlock()
	for i, line := range lines {
		lines[i] = t.masker.Line(strings.ReplaceAll(line, "\t", "    "))
	}
	return lines
}
