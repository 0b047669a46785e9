package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// ErrBroken is in every error of opening or writing the log.
var ErrBroken = errors.New("the audit log cannot be written")

// Config says where records go: to File, to Writer, or with neither nowhere.
type Config struct {
	File      string
	Writer    io.Writer
	Arguments bool
}

// Log is safe for concurrent use. Its zero value writes nothing.
//
// After a failed write it is broken, until a line that says "resumed" gets through.
type Log struct {
	opened    atomic.Bool
	broken    atomic.Bool
	arguments atomic.Bool

	mu     sync.Mutex
	out    io.Writer
	file   *os.File // out, if it was opened here
	torn   bool     // the last write ended inside a line
	closed bool
}

// Open sends further records where cfg says. After an error they go where they went.
func (l *Log) Open(cfg Config) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open(cfg)
}

func (l *Log) open(cfg Config) error {
	if l.closed {
		return errors.New("it is closed")
	}
	var file *os.File
	if cfg.File != "" {
		var err error
		file, err = os.OpenFile(cfg.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrBroken, err)
		}
		cfg.Writer = file
	}
	l.file.Close()
	l.out, l.file = cfg.Writer, file
	l.arguments.Store(cfg.Arguments)
	l.opened.Store(true)
	return nil
}

// KeepFile reports whether cfg names the file that is open, and if so applies the rest of cfg.
func (l *Log) KeepFile(cfg Config) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil || l.file.Name() != cfg.File {
		return false
	}
	l.arguments.Store(cfg.Arguments)
	return true
}

// FollowRotation opens the file anew if it has been moved from its path.
func (l *Log) FollowRotation() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	open, _ := l.file.Stat()
	named, _ := os.Stat(l.file.Name())
	if os.SameFile(open, named) {
		return nil
	}
	return l.open(Config{File: l.file.Name(), Arguments: l.arguments.Load()})
}

// Close closes the file. Later records go nowhere.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file.Close()
	l.out, l.file, l.closed = nil, nil, true
}

// Broken reports whether the last write failed. It never waits.
func (l *Log) Broken() bool { return l.broken.Load() }

// Check tries to resume a broken log, and fails if it stays broken.
func (l *Log) Check() error {
	if !l.Broken() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.resume()
}

// Write returns once r has been written.
func (l *Log) Write(r *Record) error {
	if !l.opened.Load() {
		return nil
	}
	line := wire.NewBuffer()
	defer line.Release()
	line.Bytes = r.appendLine(line.Bytes, l.arguments.Load())

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.resume(); err != nil {
		return err
	}
	return l.write(line.Bytes)
}

func (l *Log) resume() error {
	if !l.Broken() {
		return nil
	}
	var line []byte
	if l.torn {
		line = append(line, '\n')
	}
	line = appendLineStart(line, time.Now(), "resumed")
	return l.write(append(line, lineEnd...))
}

func (l *Log) write(lines []byte) error {
	if l.out == nil {
		l.broken.Store(false)
		return nil
	}
	n, err := l.out.Write(lines)
	if n > 0 {
		l.torn = lines[n-1] != '\n'
	}
	l.broken.Store(err != nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	return nil
}
