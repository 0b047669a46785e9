// Package logqueue keeps a host's logger from holding up those who log. A logger
// can block for ever, as on a pipe that nobody reads, and it can panic.
package logqueue

import (
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/internal/queue"
)

const (
	// maxWaiting bounds the entries that wait for the host's logger. Further ones are dropped and counted.
	maxWaiting = 4096
	// flushWait is how long the last entries wait for it.
	flushWait = time.Second
)

// New returns a logger that never waits. Its entries go to log, in order, from
// one goroutine. stop ends that goroutine, once it has written what waits or has
// had a second for that. Later entries are dropped.
func New(log *zap.Logger) (queued *zap.Logger, stop func()) {
	if log.Level() == zapcore.InvalidLevel { // it logs nothing
		return log, func() {}
	}
	w := &writer{host: log.Core(), waiting: queue.New[entry](), done: make(chan struct{})}
	go w.run()
	return log.WithOptions(zap.WrapCore(func(zapcore.Core) zapcore.Core { return &core{writer: w} })), w.stop
}

type entry struct {
	zapcore.Entry
	fields []zapcore.Field
}

// writer hands entries to the host's logger.
type writer struct {
	host    zapcore.Core
	waiting *queue.Queue[entry]
	dropped atomic.Int64
	done    chan struct{}
}

func (w *writer) add(e entry) {
	if w.waiting.Len() >= maxWaiting {
		w.dropped.Add(1)
		return
	}
	w.waiting.Put(e)
}

func (w *writer) run() {
	defer close(w.done)
	for e, ok := w.waiting.Next(nil); ok; e, ok = w.waiting.Next(nil) {
		w.write(e)
		if w.dropped.Load() > 0 && w.waiting.Len() == 0 {
			w.write(droppedNote("log entries were dropped, because the log was not written in time", w.dropped.Swap(0)))
		}
	}
}

func (w *writer) write(e entry) {
	defer func() { _ = recover() }() // there is nowhere to report that the log itself panics
	w.host.Check(e.Entry, nil).Write(e.fields...)
}

func (w *writer) stop() {
	w.waiting.Close()
	select {
	case <-w.done:
	case <-time.After(flushWait):
	}
}

func droppedNote(message string, count int64) entry {
	return entry{zapcore.Entry{Level: zap.WarnLevel, Time: time.Now(), Message: message}, []zapcore.Field{zap.Int64("dropped", count)}}
}

// core is a zapcore.Core that only queues. It keeps its fields itself, so that
// the host's encoder runs on the writer's goroutine alone.
type core struct {
	writer *writer
	fields []zapcore.Field
}

func (c *core) Enabled(level zapcore.Level) bool { return c.writer.host.Enabled(level) }

func (c *core) With(fields []zapcore.Field) zapcore.Core {
	return &core{writer: c.writer, fields: slices.Concat(c.fields, fields)}
}

func (c *core) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(e.Level) {
		return checked
	}
	return checked.AddCore(e, c)
}

func (c *core) Write(e zapcore.Entry, fields []zapcore.Field) error {
	c.writer.add(entry{e, slices.Concat(c.fields, fields)})
	return nil
}

func (c *core) Sync() error { return nil }
