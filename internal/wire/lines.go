package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

var (
	// ErrLongLine says that a line is over the reader's limit.
	ErrLongLine = errors.New("line too long")
	// ErrEndlessLine says that a line has gone on for so long that nothing can be expected to follow it.
	ErrEndlessLine = errors.New("line without end")
)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}

// LineReader reads lines of bounded length.
type LineReader struct {
	in    *bufio.Reader
	limit func() int
	// long holds the present line if it does not fit in's buffer.
	long *Buffer

	// After ErrLongLine: the last bytes seen, and whether more of the line is to come.
	tail       []byte
	unfinished bool
}

// NewLineReader returns a reader, which the caller should Release. limit gives
// the length of the longest line, and may change from one line to the next.
func NewLineReader(r io.Reader, limit func() int) *LineReader {
	in, _ := readers.Get().(*bufio.Reader)
	in.Reset(r)
	return &LineReader{in: in, limit: limit}
}

// Release gives the reader's buffers back for reuse.
func (l *LineReader) Release() {
	l.dropLong()
	l.in.Reset(nil)
	readers.Put(l.in)
	l.in = nil
}

func (l *LineReader) dropLong() {
	if l.long != nil {
		l.long.Release()
		l.long = nil
	}
}

// Next returns a line without its ending. It is valid until the next call. The
// last line comes with the error of reading. With [ErrLongLine], only the start
// of the line is returned, and [LineReader.Skip] must pass over the rest.
func (l *LineReader) Next() ([]byte, error) {
	l.dropLong()
	line, err := l.in.ReadSlice('\n')
	limit := l.limit()
	if errors.Is(err, bufio.ErrBufferFull) {
		line, err = l.readLong(line, limit)
	}
	l.unfinished = errors.Is(err, bufio.ErrBufferFull)
	line = bytes.TrimSuffix(line, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	if len(line) <= limit {
		return line, err
	}
	l.tail = bytes.Clone(lastBytes(line))
	head := bytes.Clone(firstBytes(line))
	l.dropLong()
	return head, ErrLongLine
}

// readLong gathers a line that begins with start, until it ends or is over the limit.
func (l *LineReader) readLong(start []byte, limit int) ([]byte, error) {
	l.long = NewBuffer()
	l.long.Add(start)
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && len(l.long.Bytes) <= limit+len("\r") {
		var more []byte
		more, err = l.in.ReadSlice('\n')
		l.long.Add(more)
	}
	return l.long.Bytes, err
}

// Skip discards the rest of a long line and returns its last bytes. After
// [ErrEndlessLine] it can be called again, to go on.
func (l *LineReader) Skip() (tail []byte, err error) {
	allowance := max(3*l.limit(), 192<<20)
	for l.unfinished {
		var more []byte
		more, err = l.in.ReadSlice('\n')
		l.unfinished = errors.Is(err, bufio.ErrBufferFull)
		l.tail = slices.Concat(lastBytes(l.tail), lastBytes(more))
		allowance -= len(more)
		if allowance < 0 && l.unfinished {
			return nil, ErrEndlessLine
		}
	}
	return l.tail, err
}
