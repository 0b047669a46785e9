package proc

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// What the files under /proc/PID say of a process's usage.

// clockTick is the unit of the times there, on every architecture that Go has.
const clockTick = 10 * time.Millisecond

// usageStat holds the fields of proc_pid_stat(5) that a gauge needs.
type usageStat struct {
	parent              int
	birth               uint64
	zombie              bool
	ownCPU, childrenCPU time.Duration
	resident, faults    int64 // in pages
}

func readUsageStat(pid int) (usageStat, error) {
	var buf [1024]byte
	line, err := readProcFile(pid, "stat", buf[:])
	if err != nil {
		return usageStat{}, err
	}
	// The command's name, in parentheses, may contain anything. The third field follows it.
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) < 22 {
		return usageStat{}, unix.ESRCH
	}
	field := func(index int) int64 { return int64(number(fields[index-3])) }
	return usageStat{
		parent: int(field(4)), birth: uint64(field(22)),
		// A main thread that has exited alone shows as a zombie too.
		zombie:      (fields[0][0] == 'Z' || fields[0][0] == 'X') && field(20) <= 1,
		ownCPU:      time.Duration(field(14)+field(15)) * clockTick,
		childrenCPU: time.Duration(field(16)+field(17)) * clockTick,
		resident:    field(24), faults: field(10) + field(12),
	}, nil
}

// memoryOf adds up the anonymous, shared and swapped memory of processes. Each
// has its proportional share of a page that several use.
func memoryOf(pids []int) (total int64, err error) {
	for _, pid := range pids {
		var memory int64
		found := false
		// Shares take a walk over all pages, which a lone process has no need of.
		if len(pids) > 1 {
			memory, found, _ = sumOfSizes(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem", "SwapPss")
		}
		// There are none before Linux 5.3, or for a process that may not be traced.
		if !found {
			memory, _, err = sumOfSizes(pid, "status", "RssAnon", "RssShmem", "VmSwap")
		}
		if err != nil && !isGone(err) {
			return 0, err
		}
		total += memory
	}
	return total, nil
}

// sumOfSizes adds up lines such as "RssAnon: 116 kB". found says that the first of names is there.
func sumOfSizes(pid int, file string, names ...string) (sum int64, found bool, err error) {
	text, err := os.ReadFile(procFile(pid, file))
	for i, name := range names {
		if _, rest, ok := bytes.Cut(text, []byte("\n"+name+":")); ok {
			kibibytes, _, _ := bytes.Cut(rest, []byte("kB"))
			sum += int64(number(kibibytes)) << 10
			found = found || i == 0
		}
	}
	return sum, found, err
}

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
