package proc

import (
	"crypto/rand"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// newPipe makes a named pipe, because an anonymous one cannot be overlapped
// and so knows no deadlines. The child's end is synchronous and inheritable.
func newPipe(dir direction) (host, child *os.File, err error) {
	const size = 64 << 10
	name := `\\.\pipe\mcpvisor-` + rand.Text()
	wide := windows.StringToUTF16Ptr(name)
	var mode, access uint32 = windows.PIPE_ACCESS_INBOUND, windows.GENERIC_WRITE | windows.FILE_READ_ATTRIBUTES
	if dir == toChild {
		mode, access = windows.PIPE_ACCESS_OUTBOUND, windows.GENERIC_READ|windows.FILE_WRITE_ATTRIBUTES
	}
	ours, err := windows.CreateNamedPipe(wide, mode|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, nil)
	if err != nil {
		return nil, nil, err
	}
	inherit := windows.SecurityAttributes{InheritHandle: 1}
	inherit.Length = uint32(unsafe.Sizeof(inherit))
	theirs, err := windows.CreateFile(wide, access, 0, &inherit, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		_ = windows.CloseHandle(ours)
		return nil, nil, err
	}
	return os.NewFile(uintptr(ours), name), os.NewFile(uintptr(theirs), name), nil
}

// buffered returns how many bytes wait in the pipe that f reads.
func buffered(f *os.File) int {
	var n uint32
	control(f, func(handle int) {
		_, _, _ = peekNamedPipe.Call(uintptr(handle), 0, 0, 0, uintptr(unsafe.Pointer(&n)), 0)
	})
	return int(n)
}
