package wire

import (
	"io"
	"slices"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Buffer is scratch space for a message. Buffers are reused, since growing a new
// one costs a large message more than reading it does.
type Buffer struct{ Bytes []byte }

// NewBuffer returns an empty buffer, which the caller should Release.
func NewBuffer() *Buffer {
	b, _ := buffers.Get().(*Buffer)
	b.Bytes = b.Bytes[:0]
	return b
}

// Release gives the buffer back. Its bytes must not be used afterwards.
func (b *Buffer) Release() { buffers.Put(b) }

// Add appends data.
func (b *Buffer) Add(data []byte) {
	b.grow(len(data))
	b.Bytes = append(b.Bytes, data...)
}

// ReadOnce appends what one Read of r gives.
func (b *Buffer) ReadOnce(r io.Reader) error {
	b.grow(4 << 10)
	n, err := r.Read(b.Bytes[len(b.Bytes):cap(b.Bytes)])
	b.Bytes = b.Bytes[:len(b.Bytes)+n]
	return err
}

// grow makes room for n more bytes. It doubles, where append would copy a large message five times over.
func (b *Buffer) grow(n int) {
	if cap(b.Bytes)-len(b.Bytes) < n {
		b.Bytes = slices.Grow(b.Bytes, max(n, len(b.Bytes)))
	}
}
