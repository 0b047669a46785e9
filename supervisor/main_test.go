package supervisor_test

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// roles are the parts other than a server that this binary can play as a child of a test.
var roles = map[string]func(){}

const roleVariable = "MCPVISOR_TEST_ROLE"

func TestMain(m *testing.M) {
	testserver.Main()
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		role()
		os.Exit(0)
	}
	goleak.VerifyTestMain(m)
}
