package proc

import (
	"bytes"
	"os"
)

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
