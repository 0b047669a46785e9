package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/internal/output"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Each server keeps this much of its output, and as much again of its changes of state.
const (
	maxLines     = 2000
	maxLogBytes  = 1 << 20
	maxLineBytes = 16 << 10
)

// Kind says where a line comes from.
type Kind string

// The kinds of line.
const (
	Stderr  Kind = output.Stderr
	Noise   Kind = output.Noise
	Message Kind = output.Message
	// State is a change of state, or anything else that the supervisor has to say.
	State Kind = "state"
)

// Line is one thing that a server has said, or that has become of it. Its secrets are masked.
type Line struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Text string    `json:"text"`

	serial int64
}

func (l Line) size() int { return len(l.Text) }

// Logs holds each server's latest lines, across its crashes. Its zero value is empty.
type Logs struct {
	mu       sync.Mutex
	byServer map[string]*serverLog
	serial   int64
	changed  chan struct{} // nil unless somebody follows
}

// serverLog has two rings, so that a flood of output cannot push out the account of a crash.
type serverLog struct{ output, states ring[Line] }

func (l *Logs) add(server string, line Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byServer == nil {
		l.byServer = map[string]*serverLog{}
	}
	log := cmp.Or(l.byServer[server], &serverLog{})
	l.byServer[server] = log
	l.serial++
	line.serial = l.serial
	if line.Kind == State {
		log.states.add(line, maxLines, maxLogBytes)
	} else {
		log.output.add(line, maxLines, maxLogBytes)
	}
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// After returns a server's lines after a position, which is 0 at first, and the position
// for the next time. The channel is closed when there may be more.
func (l *Logs) After(server string, position int64) (lines []Line, next int64, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if log := l.byServer[server]; log != nil {
		for _, kept := range [][]Line{log.output.items, log.states.items} {
			first, _ := slices.BinarySearchFunc(kept, position+1, func(line Line, serial int64) int { return cmp.Compare(line.serial, serial) })
			lines = append(lines, kept[first:]...)
		}
	}
	slices.SortFunc(lines, func(a, b Line) int { return cmp.Compare(a.serial, b.serial) })
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return lines, l.serial, l.changed
}

// Core returns the part of a runtime's logger that fills l.
func (l *Logs) Core() zapcore.Core { return &logCore{LevelEnabler: zapcore.DebugLevel, logs: l} }

type logCore struct {
	zapcore.LevelEnabler
	logs   *Logs
	fields []zapcore.Field
}

func (c *logCore) With(fields []zapcore.Field) zapcore.Core {
	return &logCore{c.LevelEnabler, c.logs, slices.Concat(c.fields, fields)}
}

func (c *logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c)
}

func (c *logCore) Sync() error { return nil }

func (c *logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(values)
	}
	server, isAboutOne := values.Fields["server"].(string)
	if !isAboutOne {
		return nil
	}
	kind, isOutput := values.Fields[output.Key].(string)
	if !isOutput && entry.Level == zapcore.DebugLevel {
		return nil
	}
	line := Line{Time: entry.Time, Kind: cmp.Or(Kind(kind), State)}
	line.Text, _ = values.Fields["text"].(string)
	switch line.Kind {
	case Message:
		line.Text = entry.Level.String() + ": " + line.Text
	case State:
		line.Text = describe(entry.Message, values.Fields)
	case Stderr, Noise:
	}
	line.Text = text.Cut(line.Text, maxLineBytes)
	c.logs.add(server, line)
	return nil
}

// describe puts an entry of the runtime's log on one line. Its fields may hold any type.
func describe(message string, fields map[string]any) string {
	line := strings.TrimPrefix(message, "server ")
	if cause, failed := fields["error"]; failed {
		line += fmt.Sprint(": ", cause)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fmt.Sprint(fields[key])
		if key != "server" && key != "error" && value != "0" {
			line += " " + key + "=" + value
		}
	}
	return line
}
