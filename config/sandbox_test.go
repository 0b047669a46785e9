package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestSandbox(t *testing.T) {
	for _, c := range []struct {
		entries []string
		want    *Sandbox
	}{
		{[]string{`"sandbox": true`}, &Sandbox{}},
		{[]string{`"sandbox": {}`}, &Sandbox{}},
		{[]string{`"sandbox": false`}, nil},
		{[]string{`"sandbox": {"read": "/${TOKEN}", "write": ["/w"], "network": true}`}, &Sandbox{Read: []string{"/t0ken"}, Write: []string{"/w"}, Network: true}},
		{[]string{`"sandbox": {"read": ["/r"]}`, `"sandbox": {"write": ["/w"]}`}, &Sandbox{Write: []string{"/w"}}},
		{[]string{`"sandbox": {"read": ["${UNSET}"]}`, `"sandbox": false`}, nil},
		{[]string{`"sandboxEnabled": true`}, &Sandbox{}},
		{[]string{`"sandboxEnabled": true`, `"sandboxEnabled": false`}, nil},
		{[]string{`"sandboxEnabled": false, "sandbox": true`}, &Sandbox{}},
		{[]string{`"sandbox": {"filesystem": {"allowWrite": ["/w"]}}`}, nil},
		{[]string{`"sandbox": true`, `"sandbox": {"filesystem": {"allowWrite": ["/w"]}}`}, &Sandbox{Write: []string{"/w"}}},
		{[]string{`"sandboxEnabled": true, "sandbox": {"filesystem": {"denyWrite": ["/d"]}, "network": {"allowedDomains": ["*"]}}`}, &Sandbox{Network: true, DenyWrite: []string{"/d"}}},
	} {
		sources := []any{wrap(`{"command": "x"}`)}
		for _, entry := range c.entries {
			sources = append(sources, wrap("{"+entry+"}"))
		}
		s := load(t, testLoader, sources...)[0]
		equal(t, fmt.Sprint(c.entries, s.Sandbox, s.Validate()), fmt.Sprint(c.entries, c.want, nil))
	}
}

func TestASandboxThatCannotBeReadForbidsItsServer(t *testing.T) {
	for entry, want := range map[string]string{
		`"sandbox": "strict"`:               "must be true or false",
		`"sandbox": {"raed": ["/r"]}`:       `"sandbox.raed" is not a rule`,
		`"sandbox": {"read": true}`:         "must be a list",
		`"sandbox": {"read": ["${UNSET}"]}`: "UNSET",
		`"sandboxEnabled": true, "sandbox": {"network": {"allowedDomains": ["example.com"]}}`:                 "whole network or none",
		`"sandboxEnabled": true, "sandbox": {"network": {"allowedDomains": ["*"], "deniedDomains": ["a.b"]}}`: "whole network or none",
	} {
		s := load(t, testLoader, wrap(`{"command": "x", `+entry+`}`))[0]
		fails(t, s.Validate(), want)
		if !s.Forbidden {
			t.Errorf("%s is taken for a slip", entry)
		}
	}
	fails(t, load(t, testLoader, wrap(`{"url": "https://a.b", "sandbox": true}`))[0].Validate(), `needs a "command"`)
}

func TestVSCodesSandboxInAProject(t *testing.T) {
	dir := t.TempDir()
	file := write(t, dir, ".vscode/mcp.json", `{
		"servers": {"s": {"command": "x", "sandboxEnabled": true, "sandbox": {"filesystem": {"allowWrite": ["${workspaceFolder}", "out"]}}}},
		"sandbox": {"filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["/ignored"]}}
	}`)
	servers := load(t, testLoader, file)
	want := &Sandbox{Write: []string{dir, filepath.Join(dir, "out")}, DenyRead: []string{filepath.FromSlash("/home/u/.ssh")}}
	equal(t, fmt.Sprint(len(servers), servers[0].Sandbox), fmt.Sprint(1, want))
	equal(t, strings.Join(servers[0].Warnings, "; "), `"sandboxEnabled" lets the server write this config file, and so change its own sandbox`)
}

func TestASandboxsPathsNameTheUser(t *testing.T) {
	s := load(t, testLoader, wrap(`{"command": "x", "sandbox": {"write": ["/data/${user.id}"]}}`))[0]
	equal(t, fmt.Sprint(s.PerUser(), s.ForUser("alice").Sandbox.Write, s.Sandbox.Write), "true [/data/alice] [/data/${user.id}]")
}
