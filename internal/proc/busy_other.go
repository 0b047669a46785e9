//go:build !linux

package proc

import "time"

// Busy finds no tree busy, since only Linux tells.
func Busy([]int) map[int]bool { return nil }

// Starved is 0, since only Linux tells.
func Starved(int) time.Duration { return 0 }
