package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

var errLongLine = errors.New("line too long")

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}
)

func borrowBuffer() *bytes.Buffer {
	b, _ := buffers.Get().(*bytes.Buffer)
	b.Reset()
	return b
}

// lineReader reads lines of bounded length.
type lineReader struct {
	r     *bufio.Reader
	limit int

	// After errLongLine: the last bytes seen, and whether more of the line is to come.
	tail       []byte
	unfinished bool
}

func newLineReader(r io.Reader, limit int) *lineReader {
	br, _ := readers.Get().(*bufio.Reader)
	br.Reset(r)
	return &lineReader{r: br, limit: limit}
}

func (l *lineReader) release() {
	l.r.Reset(nil)
	readers.Put(l.r)
	l.r = nil
}

// next returns a line, without its ending, that the caller may keep. The last
// one comes with the read error. With errLongLine it returns only the start of
// the line, and skip must pass over the rest.
func (l *lineReader) next() ([]byte, error) {
	line, err := l.r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		buf := borrowBuffer()
		defer buffers.Put(buf)
		buf.Write(line)
		for errors.Is(err, bufio.ErrBufferFull) && buf.Len() <= l.limit+len("\r") {
			line, err = l.r.ReadSlice('\n')
			buf.Write(line)
		}
		line = buf.Bytes()
	}
	l.unfinished = errors.Is(err, bufio.ErrBufferFull)
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if len(line) > l.limit {
		l.tail = bytes.Clone(line[max(0, len(line)-edge):])
		return bytes.Clone(line[:min(len(line), edge)]), errLongLine
	}
	return bytes.Clone(line), err
}

// skip discards the rest of a long line and returns its last bytes. A line
// that seems endless gives errLongLine: nothing can ever follow it.
func (l *lineReader) skip() (tail []byte, err error) {
	for budget := max(3*l.limit, 192<<20); l.unfinished; {
		var chunk []byte
		chunk, err = l.r.ReadSlice('\n')
		l.unfinished = errors.Is(err, bufio.ErrBufferFull)
		l.tail = slices.Concat(l.tail[max(0, len(l.tail)-edge):], chunk[max(0, len(chunk)-edge):])
		if budget -= len(chunk); budget < 0 {
			return nil, errLongLine
		}
	}
	return l.tail, err
}
