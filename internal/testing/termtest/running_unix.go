//go:build unix

package termtest

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// Running returns those of the given process ids that still run. A zombie, which
// only waits for init, does not.
func Running(pids []string) (running []string) {
	for _, pid := range pids {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		if id, _ := strconv.Atoi(pid); id > 0 && syscall.Kill(id, 0) == nil && !bytes.Contains(stat, []byte(") Z ")) {
			running = append(running, pid)
		}
	}
	return running
}
