//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	testserver.Main()
	if os.Getenv("BE_THE_CHAT") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// chat is the program on a terminal, with one real child server named "a".
type chat struct {
	*testing.T
	terminal *termtest.Terminal
	server   testserver.Script
}

func start(t *testing.T, endpoint string, args ...string) chat {
	t.Parallel()
	dir := t.TempDir()
	script := testserver.Script{Legacy: true, Journal: filepath.Join(dir, "journal")}
	server := testserver.Entry("a", script)
	config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"a": map[string]any{"command": server.Command, "env": server.Env}}})
	c := chat{T: t, server: script}
	c.must(err)
	file := filepath.Join(dir, "mcp.json")
	c.must(os.WriteFile(file, config, 0o600))
	cmd := exec.Command(server.Command, append(args, "-config", file)...)
	cmd.Env = []string{"BE_THE_CHAT=1", "OPENAI_BASE_URL=" + endpoint, "OPENAI_API_KEY=key"}
	c.terminal, err = termtest.Start(cmd)
	c.must(err)
	t.Cleanup(c.terminal.Close)
	c.shows("^a connected")
	return c
}

func (c chat) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c chat) shows(pattern string) { c.Helper(); c.must(c.terminal.Await(pattern, true)) }
func (c chat) hides(pattern string) { c.Helper(); c.must(c.terminal.Await(pattern, false)) }
func (c chat) press(keys string)    { c.Helper(); c.must(c.terminal.Type(keys)) }

// enter types a line once the last one is done.
func (c chat) enter(line string) {
	c.Helper()
	c.hides("Esc stops it")
	c.press(line + "<enter>")
}

func TestCommandsWorkWithoutAModel(t *testing.T) {
	c := start(t, "")
	c.enter(`/tool a__ech<tab>text="two words"`)
	c.shows(`^  two words`)
	c.enter(`/tool a__echo text=a;b`)
	c.shows(`in quotes`)
	c.enter("hello")
	c.shows("there is no model")
	c.enter("/restart a")
	c.shows(`^  a: connected`)
	c.enter("/restart")
	c.shows(`> /restart\s+/tools \[QUERY\]`)
	c.enter("/tools echo")
	c.shows(`^a__echo`)
	c.enter("/tools")
	c.shows(`^  a__write`)

	c.enter("/tool a__progress steps=1000 ms=20")
	c.shows(`\d+% a__progress`)
	c.press("<esc>")
	c.shows("canceled")

	c.enter("/tool a__ask text=Who?")
	c.shows(`> name \*`)
	c.press("Ada<ctrl+s>")
	c.shows(`"id":9007199254740993,"name":"Ada"`)
}

func TestAWrongAnswerLeadsToItsField(t *testing.T) {
	c := start(t, "")
	c.enter("/tool a__ask text=Who?")
	c.shows(`> name \*`)
	c.press("A<enter>seven<enter><enter>")
	c.shows(`(?s)> id .*"seven" is not a whole number`)
	c.press("<ctrl+u>7<ctrl+s>")
	c.shows(`(?s)> name \*.*minLength`)
	c.press("da<ctrl+s>")
	c.shows(`"id":7,"name":"Ada"`)
}

func TestAFormClosesWhenItsServerDiesAndCtrlCLeavesNoProcess(t *testing.T) {
	c := start(t, "")
	c.enter("/tool a__ask text=Who?")
	c.shows("Decline")
	pid, err := strconv.Atoi(c.server.Noted("start ")[0])
	c.must(err)
	c.must(syscall.Kill(pid, syscall.SIGKILL))
	c.shows("The question was withdrawn")
	c.hides("Decline")
	c.shows("a: restarting")
	c.shows("outcome unknown")
	c.enter("/tool a__echo text=back")
	c.shows(`^  back`)

	c.press("<ctrl+c>")
	code, err := c.terminal.Wait()
	c.must(err)
	if left := termtest.Running(c.server.Noted("start ")); code != 0 || len(left) > 0 {
		t.Errorf("exit code %d, and processes %v are left", code, left)
	}
}

func TestAModelCallsToolsWithThePersonsPermission(t *testing.T) {
	call := func(id, name, args string) string {
		return fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}`, id, name, args)
	}
	turns := make(chan [2]string, 2) // what the request must hold, and the reply
	turns <- [2]string{`"name":"a__echo"`, `"content":null,"tool_calls":[` + call("1", "a__echo", `{"text":"ping"}`) + "," + call("2", "a__write", `{"key":"k"}`) + "]"}
	turns <- [2]string{`{"role":"tool","content":"ping","tool_call_id":"1"},{"role":"tool","content":"k","tool_call_id":"2"}`, `"content":"All done.\u001b[2J"`}
	close(turns)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		turn, ok := <-turns
		if !ok {
			http.Error(w, "out of credit", http.StatusTooManyRequests)
			return
		}
		body, _ := io.ReadAll(req.Body)
		if req.URL.Path != "/chat/completions" || req.Header.Get("Authorization") != "Bearer key" ||
			!strings.Contains(string(body), turn[0]) || !strings.Contains(string(body), testserver.Instructions) {
			t.Errorf("want %s in the request to %s: %s", turn[0], req.URL, body)
		}
		fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant",%s}}]}`, turn[1])
	}))
	t.Cleanup(endpoint.Close)

	c := start(t, endpoint.URL, "-model", "scripted")
	c.enter("Do it")
	c.shows(`(?s)^  ping.*a__write.*Decline`)
	if written := c.server.Noted("write "); len(written) > 0 {
		t.Errorf("wrote %v without permission", written)
	}
	c.press("<left><enter>")
	c.shows(`All done\.\\x1b\[2J`)
	c.enter("More")
	c.shows(`(?s)429 Too Many Requests: out of credit.*OPENAI_API_KEY`)
}
