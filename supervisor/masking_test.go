package supervisor_test

import (
	"os"
	"slices"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestShownSecretsReachTheStatusButNotTheCache(t *testing.T) {
	s := script(t)
	// No mark of the cache stands for this spelling, so the listing cannot be stored.
	s.Tools = []string{`{"name":"login","description":"uses open%20sesame","inputSchema":{"type":"object"}}`}
	lists, prints := testserver.Entry("lists", s), testserver.Entry("prints", script(t))
	lists.Env["KEY"], prints.Env["KEY"] = "open sesame", "open sesame"
	cache := t.TempDir()
	rt := spawn(t, supervisor.MCP().ShowSecrets().WithCache(cache).WithServers(lists, prints).RequireAll())

	mustCall(t, rt, "prints__stderr", args(`{"text":"open sesame"}`))
	eventually(t, "stderr is read", func() bool { return len(statusOf(t, rt, "prints").Stderr) > 0 })
	if got := statusOf(t, rt, "prints").Stderr; !slices.Equal(got, []string{"open sesame"}) {
		t.Errorf("Stderr = %q", got)
	}
	rt.Close()
	if files, err := os.ReadDir(cache); len(files) != 1 {
		t.Errorf("the cache has %d listings, want only the one without a secret (%v)", len(files), err)
	}
}
