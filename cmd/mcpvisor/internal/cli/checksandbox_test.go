package cli

import (
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

func TestCheckFindsASandboxThatWouldBeRefused(t *testing.T) {
	if err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	home, project := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	for name, c := range map[string]struct {
		box  config.Sandbox
		want string
	}{
		"a project":       {config.Sandbox{Write: []string{"."}}, ""},
		"a user's folder": {config.Sandbox{Write: []string{project + "/${user.id}"}}, ""},
		"the home folder": {config.Sandbox{Read: []string{home}}, "name narrower folders"},
		"a misspelt path": {config.Sandbox{Read: []string{"absent"}}, "does not exist"},
		"a hole":          {config.Sandbox{Write: []string{project}, DenyWrite: []string{".env"}}, "cannot be denied"},
	} {
		e := describeEntry(config.Server{Name: "s", Command: "server", Cwd: project, Sandbox: &c.box})
		if got := strings.Join(e.Problems, "; "); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got the problems %q, want %q", name, got, c.want)
		}
	}
}
