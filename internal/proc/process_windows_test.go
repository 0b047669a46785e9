package proc

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/windows"
)

func playOnThisSystem(mode string, _ []string) { panic("unknown mode " + mode) }

func running(pid int) bool {
	handle, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	event, _ := windows.WaitForSingleObject(handle, 0)
	return event != windows.WAIT_OBJECT_0
}

func TestBatchLauncherInAFolderWithASpace(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "Program Files (x86)")
	must(os.Mkdir(dir, 0o700))
	must(os.WriteFile(filepath.Join(dir, "npx"), []byte("#!/bin/sh\n"), 0o600))
	must(os.WriteFile(filepath.Join(dir, "npx.cmd"), []byte(`@"`+self+`" %*`+"\r\n"), 0o600))
	args := []string{"-y", "", "a b", "a&b|c>d", "%PATH%", "100%", "!PATH!", "^", `C:\a b\`, "é"}
	spec := child(append([]string{"report"}, args...)...)
	spec.Command, spec.Env["Path"] = "npx", dir
	if got := runReport(t, spec).Args; !slices.Equal(got, args) {
		t.Errorf("got %q, want %q", got, args)
	}
}
