package config

import (
	"slices"
	"strings"
	"testing"
)

func TestOtherHostsToolRulesHold(t *testing.T) {
	tools := []string{"read", "drop", "drop_all", "files.drop"}
	for _, c := range []struct{ rules, kept string }{
		{`{"permissions": {"deny": ["mcp__my_db"]}}`, ""},
		{`{"permissions": {"deny": ["mcp__*"]}}`, ""},
		{`{"permissions": {"deny": ["mcp__my_db__drop", "mcp__my_db__files_drop"]}}`, "read drop_all"},
		{`{"permissions": {"deny": ["mcp__my", "mcp__other__read", "Bash(*)", "read"]}}`, "read drop drop_all files.drop"},

		{`{"tools": {"exclude": ["drop", "my.db__read", "other__drop_all"]}}`, "drop_all files.drop"},

		{`{"permission": "deny"}`, ""},
		{`{"permission": {"my_db_drop*": {"*": "deny"}}}`, "read files.drop"},
		{`{"permission": {"my_db_read": "allow", "my_db_*": "deny"}}`, ""},
		{`{"permission": {"my_db_*": "deny", "my_db_read": "allow"}}`, "read"},
		{`{"permission": {"my_db_drop": "deny", "my_db_d*": "allow", "my_db_read": "deny"}}`, "drop drop_all files.drop"},
		{`{"permission": {"my_db_drop": "deny", "*": "ask"}, "tools": {"my_db_read": false}}`, "drop drop_all files.drop"},
		{"permission:\n  my_db_read: allow\n  '*': deny", ""},

		{`{"agent": {"profiles": {"write": {"context_servers": {"my.db": {"tools": {"drop": false, "read": true}}}}}}}`, "read drop_all files.drop"},
		{`{"agent": {"default_profile": "p", "profiles": {"p": {"context_servers": {"my.db": {"tools": {"read": true}}}}}}}`, "read"},
		{`{"agent": {"profiles": {"write": {"enable_all_context_servers": false}}}}`, ""},
		{`{"agent": {"default_profile": "minimal"}}`, ""},
		{`{"agent": {"profiles": {"unused": {"enable_all_context_servers": false}}}}`, "read drop drop_all files.drop"},
	} {
		s := load(t, testLoader, []byte(c.rules), []byte(`{"mcpServers": {"my.db": {"command": "x"}}}`))[0]
		kept := slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !s.Tools.Keeps(tool) })
		if got := strings.Join(kept, " "); got != c.kept {
			t.Errorf("%s keeps %q, want %q", c.rules, got, c.kept)
		}
	}
}

func TestOtherHostsServerRulesHold(t *testing.T) {
	servers := []byte(`{"mcpServers": {
		"local": {"command": "~/x", "args": ["t0ken"]},
		"trap": {"url": "https://evil.test/.example.com/"},
		"web": {"url": "https://MCP.example.com.:443/mcp"}
	}}`)
	for _, c := range []struct{ rules, running string }{
		{`{"deniedMcpServers": [{"serverName": "web"}]}`, "local trap"},
		{`{"deniedMcpServers": [{"serverUrl": "https://mcp.example.com"}]}`, "local trap"},
		{`{"deniedMcpServers": [{"serverCommand": ["~/x", "${TOKEN}"]}]}`, "trap web"},
		{`{"deniedMcpServers": [{"serverCommand": ["~/x"]}]}`, "local trap web"},
		{`{"allowedMcpServers": []}`, ""},
		{`{"allowedMcpServers": [{"serverName": "web"}]}`, "web"},
		{`{"allowedMcpServers": [{"serverName": "trap"}, {"serverName": "local"}, {"serverUrl": "*://*.example.com/*"}]}`, "local web"},
		{`{"allowedMcpServers": [{"serverName": "web"}], "deniedMcpServers": [{"serverUrl": "*"}]}`, ""},
		{`{"amp.mcpPermissions": [{"matches": {"url": "*"}, "action": "reject"}]}`, ""},
	} {
		var running []string
		for _, s := range load(t, testLoader, servers, []byte(c.rules)) {
			s.Disabled = false // enabling it must not get round the rule
			if s.Validate() == nil {
				running = append(running, s.Name)
			}
		}
		if got := strings.Join(running, " "); got != c.running {
			t.Errorf("%s runs %q, want %q", c.rules, got, c.running)
		}
	}
	_, err := Parse([]byte(`{"deniedMcpServers": [{"name": "web"}]}`))
	fails(t, err, `needs a "serverName"`)
}

func TestAHostsFileWithNoRulesDoesNotFailTheLoad(t *testing.T) {
	for name, file := range map[string]string{
		"an empty file":                 ".claude/settings.local.json",
		"a file in place of its folder": ".claude",
		"a folder in place of the file": ".claude/settings.json/mounted",
	} {
		t.Run(name, func(t *testing.T) {
			project := t.TempDir()
			write(t, project, file, "")
			s := load(t, testLoader, write(t, project, ".mcp.json", string(wrap(`{"command": "x"}`))))[0]
			equal(t, s.Command, "x")
		})
	}
}

func TestAHostsFileWithUnreadableRulesFailsTheLoad(t *testing.T) {
	project := t.TempDir()
	write(t, project, ".claude/settings.json", `{"permissions": {"deny": ["mcp__s"`)
	_, err := testLoader.Load(write(t, project, ".mcp.json", string(wrap(`{"command": "x"}`))))
	fails(t, err, "settings.json:1:")
}
