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
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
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

func TestUpAndDownBringBackLines(t *testing.T) {
	const prompt = `─\n> ` // the input is the line under the rule
	c := start(t, "")
	c.enter("/tool a__echo text=one")
	c.shows(`^  one`)
	for range 2 { // a repeated line is kept once
		c.enter("/tool a__echo text=two")
		c.shows(`^  two`)
	}
	c.shows(`(?s)^  two.*^  two`)
	c.hides("Esc stops it")

	c.press("draft<up>")
	c.shows(prompt + `/tool a__echo text=two`)
	c.press("<up>")
	c.shows(prompt + `/tool a__echo text=one`)
	c.press("<up><down>")
	c.shows(prompt + `/tool a__echo text=two`)
	c.press("<down><down>!")
	c.shows(prompt + `draft!`)
	c.enter("<up>fold")
	c.shows(`^  twofold`)
}

// turn is one request to the model: what it must hold, and the events that answer it.
type turn struct {
	want   string
	events string
	// rest, if set, keeps the stream open until it has more events or the chat hangs up.
	rest chan string
}

// keptID finds the id of a long result in a request. It replaces KEPT_ID in a turn's events.
var keptID = regexp.MustCompile(`read_result with {\\"id\\":\\"(\w+)`)

// startWithModel starts the chat with an endpoint that plays turns, and then refuses.
func startWithModel(t *testing.T, turns ...turn) chat {
	var requests atomic.Int32
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		i := int(requests.Add(1)) - 1
		if i >= len(turns) {
			http.Error(w, "out of credit", http.StatusTooManyRequests)
			return
		}
		if req.URL.Path != "/chat/completions" || req.Header.Get("Authorization") != "Bearer key" {
			t.Errorf("got a request to %s with %v", req.URL, req.Header)
		}
		body, _ := io.ReadAll(req.Body)
		for _, want := range []string{turns[i].want, `"stream":true`, testserver.Instructions} {
			if !strings.Contains(string(body), want) {
				t.Errorf("want %s in request %d: %s", want, i, body)
			}
		}
		events := turns[i].events
		if id := keptID.FindSubmatch(body); id != nil {
			events = strings.ReplaceAll(events, "KEPT_ID", string(id[1]))
		}
		fmt.Fprint(w, events)
		if turns[i].rest != nil {
			w.(http.Flusher).Flush()
			select {
			case events := <-turns[i].rest:
				fmt.Fprint(w, events)
			case <-req.Context().Done():
			}
		}
		fmt.Fprint(w, endOfStream)
	}))
	t.Cleanup(endpoint.Close)
	return start(t, endpoint.URL, "-model", "scripted")
}

func TestTheFirstWordsShowBeforeTheStreamEnds(t *testing.T) {
	rest := make(chan string, 1)
	c := startWithModel(t, turn{events: textEvent("Once ") + textEvent("upon"), rest: rest})
	c.enter("A story")
	c.shows(`^Once upon`)
	rest <- textEvent(" a time.")
	c.shows(`^Once upon a time\.`)
}

func TestEscStopsAnAnswerAndKeepsItsTextButNotItsCalls(t *testing.T) {
	c := startWithModel(t,
		turn{events: callEvent(0, "1", "a__echo", `{"te`) + textEvent("Once upon"), rest: make(chan string)},
		turn{want: `{"role":"assistant","content":"Once upon"},{"role":"user","content":"Go on"}`, events: textEvent("a time.")},
	)
	c.enter("A story")
	c.shows(`^Once upon`)
	c.press("<esc>")
	c.shows(`^Stopped\.`)
	c.enter("Go on")
	c.shows(`^a time\.`)
}

func TestTheModelReadsWhatWasCutFromALongResult(t *testing.T) {
	c := startWithModel(t,
		turn{want: `"name":"read_result"`, events: callEvent(0, "1", "a__big", `{"bytes":100000}`)},
		turn{want: "[cut here", events: callEvent(0, "2", "read_result", `{"id":"KEPT_ID","offset":99990}`)},
		turn{want: `"tool_call_id":"2"`, events: textEvent("All read.")},
	)
	c.enter("Read it")
	c.shows("Decline")
	c.press("<left><enter>")
	c.shows(`(?s)read_result.*^  x{10}\b.*All read`)
}

func TestAModelCallsToolsWithThePersonsPermission(t *testing.T) {
	c := startWithModel(t,
		turn{
			want:   `"name":"a__echo"`,
			events: callEvent(0, "1", "a__echo", `{"text":`) + callEvent(0, "", "", `"ping"}`) + callEvent(1, "2", "a__write", `{"key":"k"}`),
		},
		turn{
			want:   `{"role":"tool","content":"ping","tool_call_id":"1"},{"role":"tool","content":"k","tool_call_id":"2"}`,
			events: textEvent(`All done.\u001b`) + textEvent("[2J"),
		},
	)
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
