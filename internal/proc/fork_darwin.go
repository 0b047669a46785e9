package proc

import "syscall"

// checkOwnAttributes has nothing to check: macOS has only those of every Unix.
func checkOwnAttributes(*syscall.SysProcAttr) error { return nil }
