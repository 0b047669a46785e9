package config

import "testing"

func TestAServerBesideTheWrapperIsReported(t *testing.T) {
	const warning = `Warnings=["an entry of this name stands at the top level, and is ignored: move it in with the other servers"]`
	for name, c := range map[string]struct{ file, want string }{
		"command":   {`{"mcpServers": {}, "s": {"command": "x"}}`, `s: Disabled=true Dormant=["the entry needs a \"command\" or a \"url\""] ` + warning},
		"same name": {`{"mcpServers": {"s": {"command": "x"}}, "s": {"url": "https://h/mcp"}}`, `s: Command=x ` + warning},
		"no servers": {`{"mcpServers": {}, "author": {"name": "n", "url": "https://h"}, "repository": {"type": "git", "url": "https://h/mcp"},
			"statusLine": {"type": "command", "command": "x"}, "gateway": {"url": "https://h/mcp"}}`, ``},
	} {
		t.Run(name, func(t *testing.T) { equal(t, describe(load(t, testLoader, []byte(c.file))), c.want) })
	}
}

func TestOpenCodeSharesItsTimeouts(t *testing.T) {
	equal(t, describe(load(t, testLoader, []byte(`{"mcp": {"timeout": {"startup": 5000, "execution": 7000}, "servers": {
		"a": {"type": "local", "command": ["x"]},
		"b": {"type": "local", "command": ["x"], "timeout": {"execution": 9000}},
		"c": {"type": "local", "command": ["x"], "timeout": 8000}}}}`))),
		"a: Transport=stdio Command=x Start=5s Call=7s\nb: Transport=stdio Command=x Start=5s Call=9s\nc: Transport=stdio Command=x Start=5s Call=8s")
	equal(t, describe(load(t, testLoader, []byte(`{"mcp": {"timeout": {"startup": 5000}}}`))), "")
}

func TestALinkIsNoServer(t *testing.T) {
	for _, c := range [][3]string{
		{"server.json", `{"name": "com.example/x", "version": "1.0.0", "repository": {"url": "https://h/a/mcp", "source": "github"}}`, ""},
		{"package.json", `{"bugs": {"url": "https://h/issues"}, "scripts": {"cmd": "node ."}}`, ""},
		{"config.json", `{"theme": "dark", "proxy": {"url": "http://h:3128"}, "statusLine": {"type": "command", "command": "x"}}`, ""},
		{"config.json", `{"theme": {"name": "dark"}, "telemetry": {"url": "https://h"}}`, ""},
		{".codex/config.toml", "[notify]\ncommand = 'x'", ""},
		{"mcp.json", `{"$schema": "x", "s": {"url": "https://h/api"}}`, "s: URL=https://h/api"},
		{"mcp.json", `{"version": 1, "s": {"url": "https://h/mcp"}}`, "s: URL=https://h/mcp"},
	} {
		equal(t, describe(load(t, testLoader, write(t, t.TempDir(), c[0], c[1]))), c[2])
	}
}
