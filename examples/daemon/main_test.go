//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

var binary string

func TestMain(m *testing.M) {
	testserver.Main()
	dir, err := os.MkdirTemp("", "daemon")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "daemon")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// daemon is the real binary, with a real server "a".
type daemon struct {
	*testing.T
	cmd    *exec.Cmd
	dir    string
	script testserver.Script
	url    string
}

func start(t *testing.T, flags ...string) *daemon {
	d := &daemon{T: t, dir: t.TempDir()}
	d.script.Journal = filepath.Join(d.dir, "journal")
	d.save("env", "A=1")
	d.configure("")
	d.cmd = exec.Command(binary, append(flags, "-config", "mcp.json", "-cache", "cache", "-listen", "127.0.0.1:0")...)
	log, err := os.Create(filepath.Join(d.dir, "log"))
	d.ok(err)
	defer log.Close()
	d.cmd.Dir, d.cmd.Stderr = d.dir, log
	d.ok(d.cmd.Start())
	t.Cleanup(func() {
		_ = d.cmd.Process.Kill()
		_ = d.cmd.Wait()
	})
	d.url = "http://" + d.awaitLog(`"ready","address":"(.*?)"`)[1] + "/healthz"
	d.awaitHealth(http.StatusOK, "a", commands.Connected)
	return d
}

func (d *daemon) ok(err error) {
	d.Helper()
	if err != nil {
		d.Fatalf("%v\n%s", err, d.log())
	}
}

func (d *daemon) save(name, content string) {
	d.ok(os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600))
}

func (d *daemon) configure(more string) {
	a := testserver.Entry("a", d.script)
	env, _ := json.Marshal(a.Env)
	d.save("mcp.json", fmt.Sprintf(`{"mcpServers":{"a":{"command":%q,"env":%s,"envFile":"env"}%s}}`, a.Command, env, more))
}

func (d *daemon) log() string {
	content, _ := os.ReadFile(filepath.Join(d.dir, "log"))
	return string(content)
}

func (d *daemon) await(what string, ok func() bool) {
	d.Helper()
	for end := time.Now().Add(time.Minute); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			d.ok(errors.New("timed out waiting for " + what))
		}
	}
}

func (d *daemon) awaitLog(pattern string) (match []string) {
	d.Helper()
	d.await(pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(d.log())
		return match != nil
	})
	return match
}

func (d *daemon) awaitHealth(code int, server string, state commands.State) {
	d.Helper()
	d.await(fmt.Sprint(code, " ", server, " ", state), func() bool {
		resp, err := http.Get(d.url)
		d.ok(err)
		defer resp.Body.Close()
		var servers map[string]serverHealth
		d.ok(json.NewDecoder(resp.Body).Decode(&servers))
		return resp.StatusCode == code && servers[server].State == state
	})
}

func (d *daemon) awaitWrite() {
	d.await("the call", func() bool { return len(d.script.Noted("write ")) > 0 })
}

func TestItReloads(t *testing.T) {
	d := start(t)
	d.configure(`,"b":{"command":"./missing"}`)
	d.awaitHealth(http.StatusServiceUnavailable, "b", commands.Failed)
	d.configure("")
	d.awaitHealth(http.StatusOK, "b", "")

	d.save("env", "A=2")
	d.ok(d.cmd.Process.Signal(syscall.SIGHUP))
	d.awaitLog(`"changed":\["a"\]`)

	d.save("mcp.json", `{"mcpServers":`)
	d.awaitLog(`"level":"error".*mcp.json`)
	d.awaitHealth(http.StatusOK, "a", commands.Connected)
	if starts := d.script.Noted("start "); len(starts) != 2 {
		t.Errorf("starts = %v", starts)
	}
}

func TestItOutlivesCrashes(t *testing.T) {
	d := start(t, "-tool", "a__crash", "-every", "10ms")
	d.awaitLog(`(?s)may have run.*may have run`)
}

func TestItDrains(t *testing.T) {
	d := start(t, "-tool", "a__write", "-args", `{"ms":1000}`)
	d.awaitWrite()
	d.ok(d.cmd.Process.Signal(syscall.SIGTERM))
	d.ok(d.cmd.Wait())
	pid, _ := strconv.Atoi(d.script.Noted("start ")[0])
	if _, err := syscall.Getpgid(pid); err == nil || !strings.Contains(d.log(), "the tool ran") {
		t.Errorf("looking for the server: %v\n%s", err, d.log())
	}
}

func TestASecondSignalEndsIt(t *testing.T) {
	d := start(t, "-tool", "a__write", "-args", `{"ms":60000}`)
	d.awaitWrite()
	d.ok(d.cmd.Process.Signal(syscall.SIGTERM))
	d.awaitLog("draining")
	d.awaitHealth(http.StatusServiceUnavailable, "a", commands.Connected)
	d.ok(d.cmd.Process.Signal(syscall.SIGTERM))
	_ = d.cmd.Wait()
	if d.cmd.ProcessState.Exited() {
		t.Errorf("it went on draining: %v", d.cmd.ProcessState)
	}
}
