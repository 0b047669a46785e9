package daemon

import (
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
)

// Otherwise a command could have its call run in the sandbox of another that is under way.
func TestAnotherSandboxIsAnotherAddress(t *testing.T) {
	writing := func(folder string) config.Server {
		return config.Server{Command: "server", Sandbox: &config.Sandbox{Write: []string{folder}}}
	}
	if isSameAddress(writing("/test"), writing("/live")) {
		t.Error("entries that may write other folders are taken for the same")
	}
	if !isSameAddress(writing("/test"), writing("/test")) {
		t.Error("equal entries are told apart")
	}
}
