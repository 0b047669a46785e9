package proc

import (
	"bytes"
	"iter"
	"os"
	"slices"
	"time"
)

// Busy returns those of the trees, named by their leaders, of which a thread is running or waits for a core or the disk.
func Busy(leaders []int) map[int]bool {
	busy := map[int]bool{}
	eachProcess(func(pid, sid int) {
		if busy[sid] || !slices.Contains(leaders, sid) {
			return
		}
		for line := range threadFiles(pid, "stat") {
			if s, _ := parseStat(line); s.state == 'R' || s.state == 'D' {
				busy[sid] = true
				return
			}
		}
	})
	return busy
}

// Starved returns the longest that any thread of a tree has waited for a core.
func Starved(leader int) (longest time.Duration) {
	eachProcess(func(pid, sid int) {
		if sid != leader || leader == 0 {
			return
		}
		for line := range threadFiles(pid, "schedstat") {
			if fields := bytes.Fields(line); len(fields) > 1 {
				longest = max(longest, time.Duration(number(fields[1])))
			}
		}
	})
	return longest
}

// threadFiles yields the file of this name for each thread of a process that still has it.
// The bytes are valid until the next are yielded.
func threadFiles(pid int, name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var buf [maxStatSize]byte
		threads, _ := os.ReadDir(procFile(pid, "task"))
		for _, thread := range threads {
			content, err := readProcFile(pid, "task/"+thread.Name()+"/"+name, buf[:])
			if err != nil {
				continue
			}
			if !yield(content) {
				return
			}
		}
	}
}
