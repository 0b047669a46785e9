//go:build !windows

package filewatch

// fingerprintOf gives no fingerprint, so each look reads the file. Here that is in nobody's way.
func fingerprintOf(string) fingerprint { return fingerprint{} }
