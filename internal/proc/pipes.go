package proc

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// maxLine is the most that is kept of one line of stderr.
const maxLine = 8 << 10

// pipes holds both ends of the standard streams; the host's ends are pollable.
type pipes struct {
	stdin, stdout, stderr       *os.File
	childIn, childOut, childErr *os.File

	peeking atomic.Bool //nolint:unused,nolintlint // on Windows, a look into childIn is under way
}

func openPipes() (*pipes, error) {
	var p pipes
	var errs [3]error
	p.stdin, p.childIn, errs[0] = newPipe(toChild)
	p.stdout, p.childOut, errs[1] = newPipe(fromChild)
	p.stderr, p.childErr, errs[2] = newPipe(fromChild)
	if err := cmp.Or(errs[:]...); err != nil {
		p.close()
		return nil, err
	}
	return &p, nil
}

type direction bool

const toChild, fromChild direction = true, false

func (p *pipes) close() {
	closeFiles(p.stdin, p.stdout, p.stderr, p.childIn, p.childOut, p.childErr)
}

// closeFiles accepts files that are nil or already closed.
func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// control runs use on f's descriptor, unless f is nil or closed.
func control(f *os.File, use func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// output reads a pipe whose end need not wait for every writer to close it.
type output struct {
	file     *os.File
	finished bool        // the reader has seen finish
	left     int         // bytes still to deliver once finished
	active   atomic.Bool // bytes have come since takeActivity
}

// takeActivity reports whether bytes have been read since it was last called.
func (o *output) takeActivity() bool { return o.active.Swap(false) }

// finish makes the reader take what the pipe holds, and then get io.EOF.
func (o *output) finish() { _ = o.file.SetReadDeadline(time.Unix(1, 0)) }

func (o *output) Read(b []byte) (int, error) {
	if !o.finished {
		n, err := o.file.Read(b)
		if n > 0 {
			o.active.Store(true)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		_ = o.file.SetReadDeadline(time.Time{})
		o.finished, o.left = true, buffered(o.file)
	}
	if o.left == 0 {
		return 0, io.EOF
	}
	n, err := o.file.Read(b[:min(len(b), o.left)])
	o.left -= n
	return n, err
}

// readLines drains r, passing each line to deliver unless that is nil.
func readLines(r io.Reader, deliver func(string)) {
	lines := bufio.NewReaderSize(r, maxLine)
	for overlong := false; ; {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 && !overlong && deliver != nil {
			deliver(string(bytes.TrimRight(line, "\r\n")))
		}
		overlong = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !overlong {
			return
		}
	}
}
