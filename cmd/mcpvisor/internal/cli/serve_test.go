//go:build unix

package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitLog reads serve's log up to a line that matches, and returns the match.
func awaitLog(t *testing.T, log *bufio.Scanner, pattern string) string {
	t.Helper()
	for log.Scan() {
		t.Log(log.Text())
		if found := regexp.MustCompile(pattern).FindString(log.Text()); found != "" {
			return found
		}
	}
	t.Fatalf("serve ended before it logged %s", pattern)
	return ""
}

func TestServeReloadsProfilesAndDrainsOnSIGTERM(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	script := testserver.Script{Legacy: true, Journal: filepath.Join(dir, "journal")}
	entry := testserver.Entry("a", script)
	// It is shared, or it would also be started anew for the client.
	server, err := json.Marshal(map[string]any{"command": []string{entry.Command}, "env": entry.Env, "shared": true})
	must(t, err)
	hung := testserver.Entry("b", testserver.Script{Modes: []testserver.Mode{testserver.HangsAtStart}})
	allow := func(tool string, hungServer bool) {
		servers, names := `"a": `+string(server), `"a"`
		if hungServer {
			b, err := json.Marshal(map[string]any{"command": []string{hung.Command}, "env": hung.Env, "startTimeout": "1h", "stopTimeout": "1ms"})
			must(t, err)
			servers, names = servers+`, "b": `+string(b), `"a", "b"`
		}
		must(t, os.WriteFile(filepath.Join(dir, "mcp.json"), fmt.Appendf(nil, `{"mcpServers": {%s}, "audit": {"file": "audit"}, "gateway": {"drain": "1m"},
			"authorization": {"profiles": {"p": {"servers": [%s], "tools": [%q]}}, "callers": [{"local": true, "profile": "p"}]}}`, servers, names, tool), 0o600))
	}
	await := func(file, pattern string) string {
		t.Helper()
		for ; ; time.Sleep(10 * time.Millisecond) {
			data, _ := os.ReadFile(filepath.Join(dir, file))
			if found := regexp.MustCompile(pattern).Find(data); found != nil {
				return string(found)
			} else if ctx.Err() != nil {
				t.Fatalf("%s lacks %s:\n%s", file, pattern, data)
			}
		}
	}

	allow("a__echo", false)
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(ctx, "mcpvisor", "serve", "-c", "mcp.json", "--http", ":0", "--json")
	cmd.Dir, cmd.Stderr, cmd.Env = dir, log, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	must(t, cmd.Start())

	web := &http.Client{Transport: &http.Transport{}}
	defer web.CloseIdleConnections()
	asked, answer := make(chan struct{}), make(chan struct{})
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			close(asked)
			<-answer
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	}).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: await("log", `http://127.0.0.1:\d+/mcp`), HTTPClient: web}, nil)
	must(t, err)
	defer session.Close()
	call := func(tool string) error {
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
		return err
	}

	allow("a__ecko", false)
	await("log", `keeps its previous tokens.*a__ecko`)
	must(t, call("a__echo"))
	allow("a__ask", true) // the profile holds at once, though the reload never ends
	await("log", `config was reloaded`)
	if call("a__echo") == nil {
		t.Error("a tool that the profile has lost still runs")
	}

	called := make(chan error, 1)
	go func() { called <- call("a__ask") }()
	select {
	case <-asked:
	case err := <-called:
		t.Fatalf("the call asked nothing: %v", err)
	}
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	await("log", "stopping once")
	close(answer)
	must(t, <-called)
	must(t, cmd.Wait())
	await("audit", `(?s)a__echo","outcome":"ok.*a__echo","outcome":"denied.*a__ask","outcome":"ok`)
	if pids := script.Noted("start "); len(pids) != 1 || len(termtest.Running(pids)) > 0 {
		t.Errorf("the server must start once and be gone; it ran as %v", pids)
	}
}

func TestServeReloadsOnSIGHUPAndWhenItsOwnIncludedFileChanges(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	save := func(name, content string) {
		t.Helper()
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("token", "the-first-secret-token")
	save("mcp.json", `{"mcpServers": {"a": {"command": "a", "disabled": true}}, "auth": {"tokens": {"ci": "${file:token}"}},
		"authorization": {"profiles": {"p": {"servers": ["a"]}}, "callers": [{"token": "ci", "profile": "p"}]}}`)
	cmd := exec.CommandContext(ctx, "mcpvisor", "serve", "-c", "mcp.json", "--http", "127.0.0.1:0")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	log := bufio.NewScanner(stderr)
	url := awaitLog(t, log, `http://127.0.0.1:\d+/mcp`)
	refuses := func(token string) bool {
		t.Helper()
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusUnauthorized
	}

	_ = cmd.Process.Signal(syscall.SIGHUP)
	awaitLog(t, log, "config was reloaded")
	save("token", "the-rotated-secret-token")
	awaitLog(t, log, "config was reloaded")
	if !refuses("the-first-secret-token") || refuses("the-rotated-secret-token") {
		t.Error("the rotated token is not the one in force")
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	awaitLog(t, log, "stopping once")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestServeGoesOnWhenNobodyReadsItsLog(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	dir := t.TempDir()
	entry := testserver.Entry("a", testserver.Script{})
	server, err := json.Marshal(map[string]any{"command": []string{entry.Command}, "env": entry.Env})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "mcp.json"), fmt.Appendf(nil, `{"mcpServers": {"a": %s}}`, server), 0o600))

	unread, fullPipe, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer fullPipe.Close()
	must(t, fullPipe.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	_, _ = fullPipe.Write(make([]byte, 4<<20)) // it times out once the pipe is full
	must(t, syscall.SetNonblock(int(fullPipe.Fd()), false))

	cmd := exec.CommandContext(ctx, "mcpvisor", "serve", "-c", "mcp.json")
	cmd.Dir, cmd.Stderr, cmd.Env = dir, fullPipe, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
}
