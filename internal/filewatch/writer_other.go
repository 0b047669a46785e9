//go:build !linux

package filewatch

func findWriter(string) writerState { return unknownWriter }
