//go:build linux || darwin

package proc

import (
	"os"
	"runtime"
	"slices"
	"strings"
)

// markTree puts a new mark in a command's environment, unless that has opted out.
func markTree(cmd *command) mark {
	if runtime.GOOS != "linux" {
		return 0
	}
	const empty = markVariable + "="
	optedOut := slices.Contains(cmd.env, empty)
	cmd.env = slices.DeleteFunc(slices.Clone(cmd.env), func(v string) bool { return strings.HasPrefix(v, empty) })
	// Podman detaches processes that all of the user's containers share.
	if optedOut || cmd.runsContainer() {
		cmd.env = append(cmd.env, empty)
		return 0
	}
	m := newMark()
	marks := m.String()
	// The real environment counts, since it is this process that the outer trees own.
	if outer := os.Getenv(markVariable); outer != "" {
		marks = outer + ":" + marks
	}
	cmd.env = append(cmd.env, empty+marks)
	return m
}
