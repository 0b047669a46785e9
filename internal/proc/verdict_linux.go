package proc

import (
	"bytes"
	"os"
	"slices"
	"strings"
)

// Which detached processes are spared. watcher.sh applies the same rules.

type verdict int

const (
	plainHelper     verdict = iota // ends
	automatedHelper                // ends, with all below it
	usersProgram                   // is spared
)

// helperFacts are what a verdict on a detached process rests on.
type helperFacts struct {
	parent, session    int
	birth              uint64
	display, automated bool
}

// inspectHelper assumes the display of the tree's leader for a process whose own environment is unknown.
func inspectHelper(pid int, leaderHasDisplay bool) helperFacts {
	environ, err := environOf(pid) // first, since it waits for an exec
	commandLine, _ := os.ReadFile(procFile(pid, "cmdline"))
	s, _ := statOf(pid)
	unknown := err != nil || isOverwritten(environ)
	return helperFacts{
		parent: s.parent, session: sessionOf(pid), birth: s.birth,
		display:   namesDisplay(environ) || unknown && leaderHasDisplay,
		automated: hasAutomationFlag(string(commandLine)),
	}
}

func namesDisplay(environ []byte) bool {
	x11, _ := lookupEnviron(environ, "DISPLAY")
	wayland, _ := lookupEnviron(environ, "WAYLAND_DISPLAY")
	return x11 != "" || wayland != ""
}

// isOverwritten reports whether a process has put its title, and padding, where its environment was.
func isOverwritten(environ []byte) bool {
	for variable := range bytes.SplitSeq(bytes.TrimSuffix(environ, []byte{0}), []byte{0}) {
		if !bytes.Contains(variable, []byte("=")) {
			return len(environ) > 0
		}
	}
	return false
}

// hasAutomationFlag also splits at spaces, with which a title joins the arguments.
func hasAutomationFlag(commandLine string) bool {
	flags := strings.Fields(automationFlags)
	for word := range strings.FieldsFuncSeq(commandLine, func(r rune) bool { return r == 0 || r == ' ' }) {
		name, value, _ := strings.Cut(word, "=")
		if slices.Contains(flags, name) && value != "false" {
			return true
		}
	}
	return false
}

// family is a tree's detached processes, by pid.
type family map[int]helperFacts

// judge goes down from a process's topmost detached ancestor.
func (f family) judge(pid int) verdict {
	var line []helperFacts
	// The length is bounded because reused ids could make a loop.
	for h, known := f[pid]; known && len(line) < len(f); h, known = f[h.parent] {
		line = append(line, h)
	}
	result, session := plainHelper, 0
	for _, h := range slices.Backward(line) {
		switch {
		case result == usersProgram && h.session != session:
			return usersProgram // whatever runs in an editor's terminal is the user's
		case h.automated:
			return automatedHelper
		case h.display:
			result = usersProgram
		}
		session = h.session
	}
	return result
}
