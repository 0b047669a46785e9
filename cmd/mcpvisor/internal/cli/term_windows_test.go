package cli

import "github.com/rogpeppe/go-internal/testscript"

type scriptTerminal struct{} //nolint:unused // Windows has none

func termCmd(ts *testscript.TestScript, _ bool, _ []string) {
	stageOf(ts).skip("the rest of this script needs a Unix pseudo-terminal and shell")
}
