package proc

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

const (
	// inputChunk is the most that one write to the pipe holds.
	inputChunk = 4 << 10
	// peekWait is how long a look into the child's stdin may take.
	peekWait = 100 * time.Millisecond
)

// input is the host's end of the child's stdin.
//
// Windows does not say how much of a cancelled write was read. So input writes
// in small chunks, and counts a cancelled one as written. Its bytes then pass
// for read, and no call among them is sent a second time.
type input struct{ file *os.File }

func (p *pipes) input() io.WriteCloser { return input{p.stdin} }

func (in input) Write(b []byte) (written int, err error) {
	for {
		chunk := b[written:min(len(b), written+inputChunk)]
		wasOpen := false
		control(in.file, func(int) { wasOpen = true })
		_, err = in.file.Write(chunk)
		if wasOpen {
			written += len(chunk)
		}
		if err != nil || written == len(b) {
			return written, err
		}
	}
}

func (in input) Close() error { return in.file.Close() }

func (in input) SetWriteDeadline(t time.Time) error { return in.file.SetWriteDeadline(t) }

// bufferedInput asks the host's copy of the child's end of stdin.
//
// That end is synchronous, so the question waits behind any read of the child's.
// A read waits only while the pipe is empty, so no answer means 0.
func (p *pipes) bufferedInput() int {
	if !p.peeking.CompareAndSwap(false, true) {
		return 0
	}
	answer := make(chan int, 1)
	go func() { // it ends with the child's read, at the latest when stdin is closed
		n := buffered(p.childIn)
		p.peeking.Store(false)
		answer <- n
	}()
	select {
	case n := <-answer:
		return n
	case <-time.After(peekWait):
		return 0
	}
}

// takeUnread empties the closed stdin pipe through the host's copy of the
// child's end. The bytes are taken, not counted, so that a process outside the
// tree cannot read them later; and in one read, so that they are the last ones.
func (p *pipes) takeUnread() int {
	var n uint32
	if size := buffered(p.childIn); size > 0 {
		control(p.childIn, func(handle int) {
			_ = windows.ReadFile(windows.Handle(handle), make([]byte, size), &n, nil)
		})
	}
	return int(n)
}
