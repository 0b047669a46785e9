package main

import (
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && !strings.HasPrefix(os.Args[1], "-") {
		main() // The demo has started this binary as a server.
		os.Exit(0)
	}
	goleak.VerifyTestMain(m)
}

func TestEveryStepHolds(t *testing.T) {
	if err := run(screen{w: t.Output()}); err != nil {
		t.Fatal(err)
	}
}
