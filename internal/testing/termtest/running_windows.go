// Package termtest has no terminal on Windows. It only tells which processes run.
package termtest

import (
	"strconv"

	"golang.org/x/sys/windows"
)

// Running returns those of the given process ids that still run.
func Running(pids []string) (running []string) {
	for _, pid := range pids {
		id, _ := strconv.ParseUint(pid, 10, 32)
		process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(id))
		if err != nil {
			continue
		}
		if event, _ := windows.WaitForSingleObject(process, 0); event != windows.WAIT_OBJECT_0 {
			running = append(running, pid)
		}
		_ = windows.CloseHandle(process)
	}
	return running
}
