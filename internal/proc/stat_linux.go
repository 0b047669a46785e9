package proc

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxStatSize = 1024
	// clockTick is the unit of the times in /proc, on every architecture that Go has.
	clockTick = 10 * time.Millisecond
)

// stat holds the fields of proc_pid_stat(5) that matter here.
type stat struct {
	reaped bool // the process is gone, and has no other field

	state                                    byte
	flags, threads, birth, pending, exitCode uint64
	parent                                   int
	codeStart, envStart, envEnd              uint64

	ownCPU, childrenCPU time.Duration
	resident, faults    int64 // in pages
}

// isZombie also counts the threads, since a main thread that has exited alone has a zombie's state.
func (s stat) isZombie() bool { return (s.state == 'Z' || s.state == 'X') && s.threads <= 1 }

// statOf reads a process's stat once. To read it again and again, open a probe.
func statOf(pid int) (stat, error) {
	if !hasProcfs() {
		return stat{}, errNoProcfs
	}
	var buf [maxStatSize]byte
	line, err := readProcFile(pid, "stat", buf[:])
	if err != nil {
		return stat{}, err
	}
	s, ok := parseStat(line)
	if !ok {
		return stat{}, unix.ESRCH
	}
	return s, nil
}

// parseStat numbers the fields as the manual page does.
func parseStat(line []byte) (s stat, ok bool) {
	// The command's name, in parentheses, may contain anything.
	end := bytes.LastIndex(line, []byte(") "))
	if end < 0 {
		return s, false
	}
	for index, rest := 3, line[end+2:]; len(rest) > 0; index++ {
		var field []byte
		field, rest, _ = bytes.Cut(rest, []byte(" "))
		switch index {
		case 3:
			s.state = field[0]
		case 4:
			s.parent = int(number(field))
		case 9:
			s.flags = number(field)
		case 10, 12: // minor and major
			s.faults += int64(number(field))
		case 14, 15: // in user and in kernel mode
			s.ownCPU += time.Duration(number(field)) * clockTick
		case 16, 17:
			s.childrenCPU += time.Duration(number(field)) * clockTick
		case 20:
			s.threads = number(field)
		case 22:
			s.birth = number(field)
		case 24:
			s.resident = int64(number(field))
		case 26:
			s.codeStart = number(field)
		case 31:
			s.pending = number(field)
		case 50:
			s.envStart = number(field)
		case 51:
			s.envEnd = number(field)
		case 52:
			s.exitCode = number(field)
		}
	}
	return s, true
}
