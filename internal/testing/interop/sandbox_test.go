//go:build interop && linux

package interop_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// sandboxConfig lies in ~/project. The filesystem server is told that it may use the whole home folder.
const sandboxConfig = `{"mcpServers": {
	"everything": {"command": "node_modules/.bin/mcp-server-everything", "sandbox": true},
	"thinking": {"command": "node_modules/.bin/mcp-server-sequential-thinking", "sandbox": true},
	"files": {
		"command": "node", "args": ["node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", "data", "${HOME}"],
		"sandboxEnabled": true, "sandbox": {"filesystem": {"allowWrite": ["data"]}}
	},
	"memory": {
		"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"],
		"env": {"MEMORY_FILE_PATH": "${HOME}/project/data/memory.jsonl", "npm_config_offline": "true"},
		"sandbox": {"write": ["data"]}
	},
	"notes": {"command": "~/python/bin/python", "args": ["notes.py"], "sandbox": {"read": ["data"]}},
	"online": {"command": "~/python/bin/python", "args": ["notes.py"], "sandbox": {"network": true}},
	"needy": {"command": "node", "args": ["-e", "require('fs').readFileSync(process.env.HOME + '/secret')"], "sandbox": true}
}}`

func TestSandbox(t *testing.T) {
	const nobody = 65534
	t.Run("as root", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("the tests do not run as root")
		}
		testSandbox(t, nil)
	})
	t.Run("as an ordinary user", func(t *testing.T) {
		if os.Geteuid() != 0 {
			testSandbox(t, nil)
			return
		}
		testSandbox(t, &syscall.Credential{Uid: nobody, Gid: nobody})
	})
}

func testSandbox(t *testing.T, user *syscall.Credential) {
	home := sandboxHome(t, user)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	port := fmt.Sprintf(`{"port":%d}`, listener.Addr().(*net.TCPAddr).Port)
	path := func(name string) string { return fmt.Sprintf(`{"path":%q}`, filepath.Join(home, name)) }
	write := func(name string) string {
		return fmt.Sprintf(`{"path":%q,"content":"written"}`, filepath.Join(home, name))
	}

	for _, c := range []struct{ tool, args, want string }{
		{"everything__echo", `{"message":"héllo"}`, "Echo: héllo"},
		{"thinking__sequentialthinking", `{"thought":"one","thoughtNumber":1,"totalThoughts":7,"nextThoughtNeeded":true}`, `"totalThoughts": 7`},
		{"memory__create_entities", entity, "digs tunnels"},
		{"files__write_file", write("project/data/note"), "Successfully wrote"},
		{"files__write_file", write("secret"), "EACCES"},
		{"files__read_text_file", path("secret"), "EACCES"},
		{"notes__copy", path("project/data/note"), "0: written"},
		{"notes__copy", path("secret"), "Permission denied"},
		{"notes__connect", port, "Permission denied"},
		{"online__connect", port, "connected"},
		{"needy__any", `{}`, "its sandbox may have refused"},
	} {
		cmd := exec.CommandContext(bounded(t), filepath.Join(home, "mcpvisor"), "call", "-c", "mcp.json", c.tool, c.args)
		cmd.Dir, cmd.Env = filepath.Join(home, "project"), []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "COLUMNS=1000"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		out, _ := cmd.CombinedOutput() // a refusal is a failed call
		wantText(t, string(out), c.want)
	}
	wantText(t, string(must(os.ReadFile(filepath.Join(home, "project/data/memory.jsonl")))), "gopher")
}

// sandboxHome makes a home folder with the programs in it, since another user may not reach those of the checkout.
func sandboxHome(t *testing.T, user *syscall.Credential) string {
	python := os.Getenv("MCPVISOR_PYTHON_DIR")
	if python == "" {
		t.Fatal("set MCPVISOR_PYTHON_DIR to a Python environment that has the package mcp, or run make interop")
	}
	home := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "mcpvisor-home"))))
	t.Cleanup(func() { check(t, os.RemoveAll(home)) })
	check(t, os.MkdirAll(filepath.Join(home, "project/data"), 0o700))
	for name, content := range map[string]string{
		"secret": "hunter2", "project/mcp.json": sandboxConfig, "project/package.json": "{}",
		"project/notes.py": string(must(os.ReadFile("testdata/notes.py"))),
	} {
		check(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}
	if user != nil {
		check(t, filepath.WalkDir(home, func(path string, _ os.DirEntry, _ error) error {
			return os.Chown(path, int(user.Uid), int(user.Gid))
		}))
	}

	for name, from := range map[string]string{
		"mcpvisor": cli, "python": python, "project/node_modules": filepath.Join(os.Getenv("MCPVISOR_NPM_DIR"), "node_modules"),
	} {
		const linkOrCopy = `cp -alT "$0" "$1" 2>/dev/null || cp -aT "$0" "$1"`
		if out, err := exec.Command("sh", "-c", linkOrCopy, must(filepath.EvalSymlinks(from)), filepath.Join(home, name)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	return home
}
