//go:build unix

package cli

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
)

type scriptTerminal = termtest.Terminal

// term drives a shell command on a terminal:
//
//	term run COMMAND
//	[!] term shows PATTERN
//	term type KEYS
//	term terminate
//	term exits CODE   (and stdout is then all that it wrote)
func termCmd(ts *testscript.TestScript, neg bool, args []string) {
	s := stageOf(ts)
	switch args[0] {
	case "run":
		cmd := exec.Command("sh", "-c", "exec "+args[1])
		cmd.Dir = ts.MkAbs(".")
		for _, name := range []string{"PATH", "HOME", "MCPVISOR_CONFIG", "NO_COLOR", "GOCOVERDIR"} {
			cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
		}
		terminal, err := termtest.Start(cmd)
		ts.Check(err)
		ts.Defer(terminal.Close)
		s.terminal = terminal
	case "shows":
		ts.Check(s.terminal.Await(args[1], !neg))
	case "type":
		ts.Check(s.terminal.Type(args[1]))
	case "terminate":
		ts.Check(s.terminal.Signal(syscall.SIGTERM))
	case "exits":
		code, err := s.terminal.Wait()
		ts.Check(err)
		_, written := s.terminal.Screen()
		fmt.Fprint(ts.Stdout(), written)
		expect(ts, "the exit code", strconv.Itoa(code), args[1])
	default:
		ts.Fatalf("unknown action %q", args[0])
	}
}
