//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// account is a home folder with a config. It has a daemon and a cache of its own.
type account struct{ home, config string }

// entry is a stdio server in a config file.
type entry struct {
	Command string   `json:"command"`
	Args    []string `json:"args,omitempty"`
	Cwd     string   `json:"cwd,omitempty"`
}

// newAccount saves the servers in the user's own file, so their folder is that of whoever uses them.
func newAccount(servers map[string]entry) account {
	home := must(os.MkdirTemp(scratch, ""))
	a := account{home, filepath.Join(home, ".config", "mcpvisor", "mcp.json")}
	check(os.MkdirAll(filepath.Dir(a.config), 0o700))
	check(os.WriteFile(a.config, must(json.Marshal(map[string]any{"mcpServers": servers})), 0o600))
	return a
}

// project returns a folder, which it makes if need be.
func (a account) project(n int) string {
	dir := filepath.Join(a.home, fmt.Sprint("project-", n))
	check(os.MkdirAll(dir, 0o700))
	return dir
}

func (a account) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + a.home, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// run runs a program in the first project, and returns how long it took to exit. It must print want.
func (a account) run(want, program string, args ...string) time.Duration {
	cmd := a.command(a.project(0), program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	took := time.Since(start)
	if err != nil || !strings.Contains(stdout.String(), want) {
		log.Panicf("%v (%v) did not print %.100q:\n%.1000s%s", cmd.Args, err, want, &stdout, &stderr)
	}
	return took
}

func (a account) up()   { a.run("", cli(), "up") }
func (a account) down() { a.run("", cli(), "down", "--all") }
