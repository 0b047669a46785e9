package proc

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

//nolint:unused // only Linux keeps any
type (
	meterState struct{}
	gaugeState struct{}
)

var getProcessMemoryInfo = windows.NewLazySystemDLL("kernel32.dll").NewProc("K32GetProcessMemoryInfo")

// jobTimes is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION. Its times are in units of 100 ns.
type jobTimes struct {
	user, kernel int64
	_            [2]int64
	_            [4]uint32
}

// jobProcesses is JOBOBJECT_BASIC_PROCESS_ID_LIST.
type jobProcesses struct {
	assigned, listed uint32
	ids              [1024]uintptr
}

// memoryCounters is PROCESS_MEMORY_COUNTERS.
type memoryCounters struct {
	_         [2]uint32
	_         [6]uintptr
	committed uintptr // PagefileUsage
	_         uintptr
}

func (*Meter) measure(gauges []*Gauge, _ bool) {
	for _, g := range gauges {
		g.record(measureJob(g.process.tree.job))
	}
}

// measureJob takes for memory the private bytes that processes have committed.
func measureJob(job windows.Handle) (Usage, error) {
	times, err := queryJob[jobTimes](job, windows.JobObjectBasicAccountingInformation)
	if err != nil {
		return Usage{}, fmt.Errorf("reading the job's times: %w", err)
	}
	processes, err := queryJob[jobProcesses](job, windows.JobObjectBasicProcessIdList)
	if err != nil && !errors.Is(err, windows.ERROR_MORE_DATA) {
		return Usage{}, fmt.Errorf("listing the job's processes: %w", err)
	}
	usage := Usage{CPU: time.Duration(times.user+times.kernel) * 100, Processes: int(processes.assigned)}
	for _, pid := range processes.ids[:processes.listed] {
		if isConsoleHost(uint32(pid)) {
			usage.Processes--
			continue
		}
		memory, err := committedBy(uint32(pid))
		if err != nil {
			return Usage{}, fmt.Errorf("reading the memory of process %d: %w", pid, err)
		}
		usage.Memory += memory
	}
	return usage, nil
}

func queryJob[T any](job windows.Handle, class int32) (*T, error) {
	// Pinned, because the call takes its address as a plain number.
	info := new(T)
	var pin runtime.Pinner
	pin.Pin(info)
	defer pin.Unpin()
	return info, windows.QueryInformationJobObject(job, class, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
}

// isConsoleHost reports whether a process is one that the system adds for a console. It is not the server's doing.
func isConsoleHost(pid uint32) bool {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var name [windows.MAX_PATH]uint16
	size := uint32(len(name))
	if windows.QueryFullProcessImageName(process, 0, &name[0], &size) != nil {
		return false
	}
	system, err := windows.GetSystemDirectory()
	return err == nil && strings.EqualFold(windows.UTF16ToString(name[:]), filepath.Join(system, "conhost.exe"))
}

func committedBy(pid uint32) (int64, error) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE, false, pid)
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		return 0, nil // it has ended
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var counters memoryCounters
	ok, _, err := getProcessMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters))
	if event, _ := windows.WaitForSingleObject(process, 0); ok == 0 && event != windows.WAIT_OBJECT_0 {
		return 0, err
	}
	return int64(counters.committed), nil
}
