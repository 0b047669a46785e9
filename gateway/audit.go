package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// maxRecordedName cuts the names of tools that callers made up.
const maxRecordedName = 128

var errAudit = errors.New("the audit log cannot be written")

// record is one tool call.
type record struct {
	start           time.Time
	took            time.Duration
	caller, profile string
	server, tool    string
	arguments       json.RawMessage
	outcome         outcome
	// indirect says that it came through call_tool, whose arguments can be any text.
	indirect bool
}

// auditLog writes each record before it returns. Its zero value writes nothing.
type auditLog struct {
	broken atomic.Bool

	mu        sync.Mutex
	out       io.Writer
	file      *os.File // out, if it was opened here
	arguments bool
	torn      bool // the last write ended inside a line
	closed    bool
	line      []byte
}

// direct sends further records where cfg says. After an error they go where they went.
func (a *auditLog) direct(cfg *Audit) (err error) {
	var next Audit
	var file *os.File
	if cfg != nil {
		next = *cfg
	}
	if next.File != "" {
		if file, err = os.OpenFile(next.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return fmt.Errorf("%w: %w", errAudit, err)
		}
		next.Writer = file
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		file.Close()
		return errors.New("it is closed")
	}
	a.file.Close()
	a.out, a.file, a.arguments = next.Writer, file, next.Arguments
	return nil
}

// keep reports whether cfg names the file that is open, and if so applies the rest of cfg.
func (a *auditLog) keep(cfg *Audit) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if cfg == nil || a.file == nil || a.file.Name() != cfg.File {
		return false
	}
	a.arguments = cfg.Arguments
	return true
}

// moved returns the present settings if the file is no longer at its path, as after a rotation.
func (a *auditLog) moved() *Audit {
	a.mu.Lock()
	defer a.mu.Unlock()
	open, err := a.file.Stat()
	if err != nil {
		return nil
	}
	if named, err := os.Stat(a.file.Name()); err == nil && os.SameFile(open, named) {
		return nil
	}
	return &Audit{File: a.file.Name(), Arguments: a.arguments}
}

func (a *auditLog) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.file.Close()
	a.out, a.file, a.closed = nil, nil, true
}

// check fails while the log is broken, which it is until a line saying that it has resumed gets through.
func (a *auditLog) check() error {
	if !a.broken.Load() {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.resume()
}

// admit is check for where nothing may block.
func (a *auditLog) admit(commands.Tool) error {
	if a.broken.Load() {
		return errAudit
	}
	return nil
}

func (a *auditLog) resume() error {
	if !a.broken.Load() {
		return nil
	}
	return a.put(append(a.begin(time.Now()), `,"event":"resumed"`...))
}

func (a *auditLog) write(r *record) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.resume(); err != nil || a.out == nil {
		return err
	}
	b := append(a.begin(r.start), `,"event":"call"`...)
	b = jsonx.AppendString(append(b, `,"caller":`...), r.caller)
	b = jsonx.AppendString(append(b, `,"profile":`...), r.profile)
	b = jsonx.AppendString(append(b, `,"server":`...), r.server)
	b = jsonx.AppendString(append(b, `,"tool":`...), text.Cut(r.tool, maxRecordedName))
	b = jsonx.AppendString(append(b, `,"outcome":`...), string(r.outcome))
	b = strconv.AppendInt(append(b, `,"duration_us":`...), r.took.Microseconds(), 10)
	if a.arguments && len(r.arguments) > 0 {
		arguments := bytes.ToValidUTF8(r.arguments, []byte("\uFFFD"))
		if r.indirect && !json.Valid(arguments) {
			arguments = jsonx.AppendString(nil, string(arguments))
		}
		b = append(append(b, `,"arguments":`...), arguments...)
		oneLine(b[1:])
	}
	return a.put(b)
}

func (a *auditLog) begin(at time.Time) []byte {
	b := a.line[:0]
	if a.torn {
		b = append(b, '\n')
	}
	return append(at.UTC().AppendFormat(append(b, `{"v":1,"time":"`...), time.RFC3339Nano), '"')
}

func (a *auditLog) put(b []byte) (err error) {
	if b = append(b, "}\n"...); cap(b) <= maxPooled {
		a.line = b
	}
	if a.out != nil {
		var n int
		if n, err = a.out.Write(b); n > 0 {
			a.torn = b[n-1] != '\n'
		}
	}
	if a.broken.Store(err != nil); err != nil {
		return fmt.Errorf("%w: %w", errAudit, err)
	}
	return nil
}
