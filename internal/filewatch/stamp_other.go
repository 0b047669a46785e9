//go:build !windows

package filewatch

// stampOf gives no stamp, so each look reads the file. Here that is in nobody's way.
func stampOf(string) stamp { return stamp{} }
