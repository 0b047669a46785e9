package proc

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

var errNoProcfs = errors.New("/proc cannot be read, or is that of another PID namespace")

// hasProcfs reports whether /proc exists and shows the host's PID namespace.
var hasProcfs = sync.OnceValue(func() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
})

// eachProcess visits every process with its session, and reports whether it
// could. It reads in batches, so that a process forked meanwhile is seen too.
func eachProcess(visit func(pid, sid int)) bool {
	if !hasProcfs() {
		return false
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return spareProcDir.eachProcess(visit)
	}
	defer dir.Close()
	return readProcDir(dir, visit)
}

// spareProcDir is open while any tree is, so that a host with no descriptor
// free can still find the processes that it has to end.
var spareProcDir procDir

type procDir struct {
	mu  sync.Mutex
	dir *os.File
}

func (d *procDir) open() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dir == nil {
		d.dir, _ = os.Open("/proc")
	}
}

func (d *procDir) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	closeFiles(d.dir)
	d.dir = nil
}

func (d *procDir) eachProcess(visit func(pid, sid int)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, err := d.dir.Seek(0, io.SeekStart)
	return err == nil && readProcDir(d.dir, visit)
}

func readProcDir(dir *os.File, visit func(pid, sid int)) bool {
	for {
		names, err := dir.Readdirnames(256)
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		for _, name := range names {
			if name[0] <= '9' {
				pid, _ := strconv.Atoi(name)
				visit(pid, sessionOf(pid))
			}
		}
	}
}

func listMembers(leader int) (pids []int, known bool) {
	known = eachProcess(func(pid, sid int) {
		if sid == leader && pid != leader {
			pids = append(pids, pid)
		}
	})
	return pids, known
}

// running reports whether pid exists and is no zombie.
func running(pid int) bool {
	p := openProbe(pid)
	defer p.close()
	if p.file == nil {
		return hasProcfs() && runningByLinks(pid)
	}
	s, ok := p.read()
	return ok && !s.isZombie()
}

// runningByLinks needs no descriptor. A process loses the link to its program
// as it exits, and its task folder has two links and one more for each thread.
func runningByLinks(pid int) bool {
	var tasks unix.Stat_t
	if unix.Stat(procFile(pid, "task"), &tasks) != nil {
		return false
	}
	_, err := os.Readlink(procFile(pid, "exe"))
	return !errors.Is(err, os.ErrNotExist) || tasks.Nlink > 3
}

// probe is an open /proc/PID/stat, which stays with its process even if the id
// is reused. The file is nil if there is none.
type probe struct{ file *os.File }

func openProbe(pid int) probe {
	if !hasProcfs() {
		return probe{}
	}
	path := procFile(pid, "stat")
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return probe{}
	}
	return probe{os.NewFile(uintptr(fd), path)}
}

func (p probe) close() { closeFiles(p.file) }

// birthOf tells a process from later ones with its id; 0 means unknown.
func birthOf(pid int) uint64 {
	s, _ := statOf(pid)
	return s.birth
}

// dying follows a fatal signal through its stages: the kernel makes it a
// pending SIGKILL at once, and flags the thread when it acts on that. The exit
// code bridges the moment between the two.
func (p probe) dying() bool {
	s, _ := p.read()
	return s.reaped ||
		s.pending&(1<<(unix.SIGKILL-1)) != 0 ||
		s.exitCode == uint64(unix.SIGKILL) ||
		s.flags&flagSignaled != 0 ||
		s.flags&flagExiting != 0 && s.threads <= 1
}

const flagExiting, flagSignaled = 0x4, 0x400 // PF_EXITING, PF_SIGNALED

func (p probe) read() (s stat, ok bool) {
	control(p.file, func(fd int) {
		var buf [maxStatSize]byte
		n, err := unix.Pread(fd, buf[:], 0)
		if err != nil {
			s.reaped = errors.Is(err, unix.ESRCH)
			return
		}
		s, ok = parseStat(buf[:n])
	})
	return s, ok
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProcFile reads a short file in three system calls, where os.ReadFile takes eight.
func readProcFile(pid int, file string, buf []byte) ([]byte, error) {
	path := procFile(pid, file)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(n, 0)], err
}

func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

func number(field []byte) uint64 {
	n, _ := strconv.ParseUint(string(bytes.TrimSpace(field)), 10, 64)
	return n
}
