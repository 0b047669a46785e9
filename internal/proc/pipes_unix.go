//go:build linux || darwin

package proc

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func newPipe(dir direction) (host, child *os.File, err error) {
	r, w, err := os.Pipe()
	if dir == toChild {
		return w, r, err
	}
	return r, w, err
}

// buffered returns how many bytes wait in the pipe that f reads.
func buffered(f *os.File) (n int) {
	control(f, func(fd int) { n, _ = unix.IoctlGetInt(fd, ioctlBuffered) })
	return n
}

func (p *pipes) input() io.WriteCloser { return p.stdin }

// bufferedInput asks the host's copy of the child's end of stdin.
func (p *pipes) bufferedInput() int { return buffered(p.childIn) }

// takeUnread empties the closed stdin pipe through the host's copy of the
// child's end. The bytes are taken, not counted, so that a process outside the
// tree cannot read them later; and in one read, so that they are the last ones.
func (p *pipes) takeUnread() (n int) {
	if size := buffered(p.childIn); size > 0 {
		control(p.childIn, func(fd int) {
			if unix.SetNonblock(fd, true) == nil {
				n, _ = unix.Read(fd, make([]byte, size))
			}
		})
	}
	return max(n, 0)
}
