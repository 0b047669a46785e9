package proc

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	attributeJobList = 0x0002000d // PROC_THREAD_ATTRIBUTE_JOB_LIST, since Windows 10
	// killedCode is the exit code of processes that we end: 128 + SIGKILL.
	killedCode = 137
	// stillActive stands for the exit code of a process that has none yet.
	stillActive = 259
)

// tree is a job object. The host holds its only handle, and the system kills
// the job when that closes, so the host's sudden death needs no watcher.
type tree struct {
	pid    int
	exited chan struct{} // the leader has exited
	job    windows.Handle
	killed bool // the leader was alive when the job was terminated

	mu     sync.RWMutex // keeps dying from a handle that close has freed
	leader windows.Handle
}

func startTree(cmd command, pipes *pipes, _ <-chan struct{}) (*tree, error) {
	job, err := newJob()
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	info, err := createProcess(cmd, pipes, job)
	if err != nil {
		_ = windows.CloseHandle(job)
		if errors.Is(err, windows.ERROR_BAD_EXE_FORMAT) || errors.Is(err, windows.ERROR_EXE_MACHINE_TYPE_MISMATCH) {
			return nil, fmt.Errorf("%w: %q is not a program for this machine", ErrNotFound, cmd.path)
		}
		return nil, err
	}
	_ = windows.CloseHandle(info.Thread)
	closeFiles(pipes.childOut, pipes.childErr)
	// The host keeps the child's end of stdin, to see what is left unread. No later child may get it.
	_ = windows.SetHandleInformation(windows.Handle(pipes.childIn.Fd()), windows.HANDLE_FLAG_INHERIT, 0)
	t := &tree{pid: int(info.ProcessId), exited: make(chan struct{}), job: job, leader: info.Process}
	go func() {
		defer close(t.exited)
		_, _ = windows.WaitForSingleObject(t.leader, windows.INFINITE)
	}()
	return t, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	// Pinned, because the call takes its address as a plain number.
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pin runtime.Pinner
	pin.Pin(limits)
	defer pin.Unpin()
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits))); err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return job, nil
}

// createProcess creates the child inside job, so that it is never outside.
func createProcess(cmd command, pipes *pipes, job windows.Handle) (info windows.ProcessInformation, err error) {
	program, line, err := commandLine(cmd)
	if err != nil {
		return info, err
	}
	attributes, err := windows.NewProcThreadAttributeList(2)
	if err != nil {
		return info, err
	}
	defer attributes.Delete()
	std := [...]windows.Handle{
		windows.Handle(pipes.childIn.Fd()), windows.Handle(pipes.childOut.Fd()), windows.Handle(pipes.childErr.Fd()),
	}
	if err := errors.Join(
		attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&std), unsafe.Sizeof(std)),
		attributes.Update(attributeJobList, unsafe.Pointer(&job), unsafe.Sizeof(job)),
	); err != nil {
		return info, err
	}
	startup := windows.StartupInfoEx{ProcThreadAttributeList: attributes.List()}
	startup.Cb, startup.Flags = uint32(unsafe.Sizeof(startup)), windows.STARTF_USESTDHANDLES
	startup.StdInput, startup.StdOutput, startup.StdErr = std[0], std[1], std[2]

	var dir *uint16
	if cmd.dir != "" {
		dir = windows.StringToUTF16Ptr(cmd.dir)
	}
	env := utf16.Encode([]rune(strings.Join(cmd.env, "\x00") + "\x00\x00"))
	// A hidden console of its own keeps the host's Ctrl-C from the child.
	const flags = windows.CREATE_NO_WINDOW | windows.CREATE_UNICODE_ENVIRONMENT | windows.EXTENDED_STARTUPINFO_PRESENT
	err = windows.CreateProcess(windows.StringToUTF16Ptr(program), windows.StringToUTF16Ptr(line),
		nil, nil, true, flags, &env[0], dir, &startup.StartupInfo, &info)
	return info, err
}

func commandLine(cmd command) (program, line string, err error) {
	if !isBatch(cmd.path) {
		return cmd.path, windows.ComposeCommandLine(append([]string{cmd.path}, cmd.args...)), nil
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return "", "", err
	}
	line, err = batchCommandLine(cmd.path, cmd.args)
	return filepath.Join(system, "cmd.exe"), line, err
}

func (t *tree) dying() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.leader == 0 {
		return true
	}
	// A killed process has its exit code some time before it has ended.
	var status uint32
	if windows.GetExitCodeProcess(t.leader, &status) == nil && status != stillActive {
		return true
	}
	event, _ := windows.WaitForSingleObject(t.leader, 0)
	return event == windows.WAIT_OBJECT_0
}

// awaitDyingReaders does nothing: only the leader is watched on Windows.
func (*tree) awaitDyingReaders(func() bool) {}

// terminate kills: Windows has no gentler signal for a process without a window.
func (t *tree) terminate() {
	t.killed = t.killed || !t.dying()
	_ = windows.TerminateJobObject(t.job, killedCode)
}

// awaitRest reports whether the job emptied before ctx ended.
func (t *tree) awaitRest(ctx context.Context) bool {
	// JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
	counts := new(struct {
		_            [4]int64
		_, _, active uint32
		_            uint32
	})
	var pin runtime.Pinner
	pin.Pin(counts)
	defer pin.Unpin()
	for ; ctx.Err() == nil; sleep(ctx, pollEvery) {
		err := windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(counts)), uint32(unsafe.Sizeof(*counts)), nil)
		if err != nil || counts.active == 0 {
			return true
		}
	}
	return false
}

// destroy kills what is left, and tells how the leader ended.
func (t *tree) destroy(ctx context.Context) (code int, signal string) {
	t.terminate()
	t.awaitRest(ctx)
	var status uint32
	if !await(ctx, t.exited) || windows.GetExitCodeProcess(t.leader, &status) != nil {
		return -1, ""
	}
	if t.killed && status == killedCode {
		return -1, "SIGKILL"
	}
	return int(status), ""
}

func (t *tree) close() {
	_ = windows.CloseHandle(t.job)
	select {
	case <-t.exited:
		t.closeLeader()
	default: // it could not be killed, and is still being waited for
		go func() {
			<-t.exited
			t.closeLeader()
		}()
	}
}

func (t *tree) closeLeader() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = windows.CloseHandle(t.leader)
	t.leader = 0
}
