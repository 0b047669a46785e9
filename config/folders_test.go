package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestWhichFolderAServerGets(t *testing.T) {
	const caller = "home/work"
	for file, want := range map[string]string{
		"home/mcp.json":                          caller,
		"home/.claude.json":                      caller,
		"home/.cursor/mcp.json":                  caller,
		"home/.kiro/settings/mcp.json":           caller,
		"home/.codeium/windsurf/mcp_config.json": caller,
		"home/.config/mcpvisor/mcp.json":         caller,
		"home/.config/mcpvisor/.mcp.json":        caller,
		"xdg/zed/settings.json":                  caller,

		"home/app/mcp.json":                    "home/app",
		"home/app/.junie/mcp/mcp.json":         "home/app",
		"home/app/.trae/mcp.json":              "home/app",
		"home/app/.vs/mcp.json":                "home/app",
		"home/.config/nvim/.cursor/mcp.json":   "home/.config/nvim",
		"home/.claude/plugins/db/.mcp.json":    "home/.claude/plugins/db",
		"app/.claude/worktrees/fix/tools.json": "app/.claude/worktrees/fix",
	} {
		root := t.TempDir()
		l := Loader{Env: envOf("HOME", filepath.Join(root, "home"), "XDG_CONFIG_HOME", filepath.Join(root, "xdg")), Project: filepath.Join(root, caller)}
		s := load(t, l, write(t, root, file, string(wrap(`{"command": "x", "args": ["${workspaceFolder}"]}`))))[0]
		if want = filepath.Join(root, want); s.Cwd != want || s.Args[0] != want {
			t.Errorf("%s: cwd is %s and the workspace %s, want %s", file, s.Cwd, s.Args[0], want)
		}
	}
}

func TestAUserLevelFileTakesNothingFromTheCallersFolder(t *testing.T) {
	home, caller := t.TempDir(), t.TempDir()
	for dir, owner := range map[string]string{home: "user", caller: "stranger"} {
		write(t, dir, "run", "")
		write(t, dir, ".env", "K="+owner)
	}
	file := write(t, home, ".cursor/mcp.json", string(wrap(`{"command": "./run", "cwd": ".", "envFile": ".env", "args": ["${file:.env}"]}`)))
	s := load(t, Loader{Env: envOf("HOME", home), Project: caller}, file)[0]
	equal(t, fields(s), fmt.Sprintf(`Command=%s Args=["K=user"] Env=map["K":"user"] Cwd=%s`, filepath.Join(home, "run"), caller))
}

func TestACallerInTheHomeFolderGetsAPrivateOne(t *testing.T) {
	root := t.TempDir()
	home := filepath.Join(root, "home")
	file := write(t, home, ".claude.json", fmt.Sprintf(`{
		"mcpServers": {"../a": {"command": "x"}, "b": {"command": "x", "cwd": "."}, "d": {"command": "x", "args": ["${workspaceFolder}"]}},
		"projects": {%q: {"mcpServers": {"c": {"command": "x"}}}}
	}`, home))
	callers := []string{home, root, filepath.Join(home, ".config"), filepath.Join(home, ".config", "mcpvisor", "tokens")}
	link := filepath.Join(t.TempDir(), "link")
	_ = os.Symlink(home, link) // Windows may refuse, and Wine only pretends
	if _, err := os.Stat(link); err == nil {
		callers = append(callers, link)
	}
	owners := map[string]string{}
	for _, caller := range callers {
		for _, s := range load(t, Loader{Env: envOf("HOME", home), Project: caller}, file) {
			info, err := os.Stat(s.Cwd)
			if err != nil || filepath.Dir(s.Cwd) != filepath.Join(home, ".local/state/mcpvisor/work") {
				t.Fatalf("from %s, %s runs in %s (%v)", caller, s.Name, s.Cwd, err)
			}
			if runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
				t.Errorf("%s has mode %v", s.Cwd, info.Mode())
			}
			if !strings.Contains(fmt.Sprint(s.Warnings), "private folder") {
				t.Errorf("%s has the warnings %q", s.Name, s.Warnings)
			}
			if s.Name == "d" {
				fails(t, s.Validate(), "needs ${workspaceFolder}, which is not set")
			}
			owners[s.Cwd] = s.Name
		}
	}
	if len(owners) != 4 {
		t.Errorf("want one lasting folder for each server, got %v", owners)
	}
}

func TestOnReadNamesEveryFile(t *testing.T) {
	home := t.TempDir()
	file := write(t, home, "app/.gemini/settings.json", `{
		"mcpServers": {"s": {"command": "x", "envFile": "missing.env"}},
		"auth": {"issuer": "${file:issuer}"}
	}`)
	write(t, home, "app/issuer", "i")
	var read []string
	l := Loader{Env: envOf("HOME", home), OnRead: func(path string) { read = append(read, filepath.ToSlash(strings.TrimPrefix(path, home))) }}
	load(t, l, file)
	if _, err := l.Section("auth", new(any), file); err != nil {
		t.Fatal(err)
	}
	equal(t, strings.Join(read, "\n"), `/app/.gemini/settings.json
/app/.gemini/mcp-server-enablement.json
/.gemini/mcp-server-enablement.json
/app/missing.env
/app/.gemini/settings.json
/app/issuer`)
}

func TestClaudeCodesSettingsHoldForItsServersUnasked(t *testing.T) {
	home := t.TempDir()
	file := write(t, home, "app/.mcp.json", `{"mcpServers": {"db": {"command": "db"}, "mail": {"command": "mail"}}}`)
	write(t, home, "app/.claude/settings.json", `{"permissions": {"deny": ["mcp__db__drop"]}, "mcpServers": {"other": {"command": "x"}}}`)
	write(t, home, ".claude/settings.json", `{"deniedMcpServers": [{"serverName": "mail"}]}`)
	servers, err := Loader{Env: envOf("HOME", home)}.Load(file)
	if err != nil || len(servers) != 2 || servers[0].Tools.Keeps("drop") || !servers[0].Tools.Keeps("read") || !servers[1].Disabled {
		t.Errorf("got %+v, %v", servers, err)
	}
}
