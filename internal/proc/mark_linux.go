package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// stamp keeps a second copy of the mark in a process's soft limit on file locks,
// which children inherit and Linux does not enforce. The variable alone is not
// enough: env -i drops it, and Chromium and nginx write their titles over it.
//
// The stamp alone is not enough either. It can only be set after the fork, by
// when the child may have children, and it has room for just the innermost mark.
func (m mark) stamp(pid int) {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return
	}
	switch {
	case m != 0:
		limit.Cur = uint64(m)
	case limit.Cur >= leastMark:
		limit.Cur = limit.Max
	}
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, &limit, nil)
}

// stampOf needs no descriptor, and also works for a zombie.
func stampOf(pid int) mark {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil || limit.Cur < leastMark || limit.Cur == unix.RLIM_INFINITY {
		return 0
	}
	return mark(limit.Cur)
}

// marksOf tells which trees a process belongs to, whatever its session: it is in
// each tree whose mark is returned. It reads a file; for all processes, use hostCensus.
func marksOf(pid int) []mark {
	environ, _ := environOf(pid)
	return marksIn(environ, stampOf(pid))
}

// marksIn believes the variable if there is one, and else the stamp.
func marksIn(environ []byte, stamp mark) (marks []mark) {
	list, set := lookupEnviron(environ, markVariable)
	if !set && stamp != 0 {
		return []mark{stamp}
	}
	for field := range strings.SplitSeq(list, ":") {
		if n, err := strconv.ParseUint(field, 10, 64); err == nil && n >= leastMark {
			marks = append(marks, mark(n))
		}
	}
	return marks
}

func lookupEnviron(environ []byte, name string) (value string, set bool) {
	prefix := []byte(name + "=")
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		if value, found := bytes.CutPrefix(variable, prefix); found {
			return string(value), true
		}
	}
	return "", false
}

// environOf returns the environment that a process started with. In the middle
// of an exec that reads as empty, so it waits for one to finish.
func environOf(pid int) (environ []byte, err error) {
	const tries = 100
	for range tries {
		environ, err = os.ReadFile(procFile(pid, "environ"))
		if err != nil || len(environ) > 0 {
			return environ, err
		}
		s, statErr := statOf(pid)
		if statErr != nil || s.flags&flagExiting != 0 || s.codeStart != 0 && s.envStart == s.envEnd {
			return nil, nil
		}
		time.Sleep(time.Millisecond)
	}
	return nil, os.ErrDeadlineExceeded
}
