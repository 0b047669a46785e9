package control

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/windows"
)

const headerSize = 4

// socket is one end of a named pipe.
//
// A pipe cannot be closed in one direction only. So bytes travel in frames, each
// led by its length, and an empty frame says that no more will come.
type socket struct {
	handle windows.Handle // file owns it
	file   *os.File

	in      *bufio.Reader
	left    int // of the frame that is being read
	ended   bool
	writing sync.Mutex
}

func newSocket(pipe windows.Handle, name string) *socket {
	file := os.NewFile(uintptr(pipe), name)
	return &socket{handle: pipe, file: file, in: bufio.NewReader(file)}
}

// Read is for one goroutine at a time.
func (s *socket) Read(p []byte) (int, error) {
	if s.left == 0 && !s.ended {
		header, err := s.in.Peek(headerSize)
		if err != nil {
			return 0, err
		}
		s.left = int(binary.LittleEndian.Uint32(header))
		s.ended = s.left == 0
		_, _ = s.in.Discard(headerSize) // it has been read already
	}
	if s.ended {
		return 0, io.EOF
	}
	n, err := s.in.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}

func (s *socket) Write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for written < len(p) {
		content := p[written:min(len(p), written+pipeSize-headerSize)]
		if err := s.writeFrame(content); err != nil {
			return written, err
		}
		written += len(content)
	}
	return written, nil
}

// CloseWrite makes the other end read io.EOF. This end can still read.
func (s *socket) CloseWrite() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeFrame(nil)
}

func (s *socket) writeFrame(content []byte) error {
	frame := make([]byte, 0, headerSize+len(content))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(content))) //nolint:gosec // it fits the pipe
	_, err := s.file.Write(append(frame, content...))
	return err
}

func (s *socket) Close() error { return s.file.Close() }

func (s *socket) SetDeadline(t time.Time) error { return s.file.SetDeadline(t) }

func (s *socket) SetReadDeadline(t time.Time) error { return s.file.SetReadDeadline(t) }

func (s *socket) SetWriteDeadline(t time.Time) error { return s.file.SetWriteDeadline(t) }

// holdUntilExit makes a copy of the handle, which nothing closes.
func holdUntilExit(s *socket) {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(pipe uintptr) {
		self := windows.CurrentProcess()
		_ = windows.DuplicateHandle(self, windows.Handle(pipe), self, new(windows.Handle), 0, false, windows.DUPLICATE_SAME_ACCESS)
	})
}
