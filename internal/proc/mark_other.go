//go:build !linux

package proc

// stamp does nothing, since only Linux looks for marks.
func (mark) stamp(int) {}
