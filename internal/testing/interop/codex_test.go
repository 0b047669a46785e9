//go:build interop && linux

package interop_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// offlineMark is set in the environment of a test that runs in its own network namespace.
const offlineMark = "MCPVISOR_TEST_OFFLINE"

func TestCodexUsesAHealthyServerWhileAnotherHangs(t *testing.T) {
	if os.Getenv(offlineMark) == "" {
		rerunOffline(t) // Codex calls its makers' hosts.
		return
	}
	useLoopbackOnly(t)

	home := folder(t, "home")
	project := folder(t, "project")
	web := httptest.NewServer(http.HandlerFunc(scriptedModel))
	defer web.Close()

	started := filepath.Join(home, "hung-server-started")
	servers := filepath.Join(home, "mcp.json")
	check(t, os.WriteFile(servers, must(json.Marshal(map[string]any{"mcpServers": map[string]entry{
		"healthy": {Command: npmProgram("mcp-server-everything")},
		"hung":    {Command: "sh", Args: []string{"-c", `touch "$0"; cat >/dev/null`, started}},
	}})), 0o600))
	check(t, os.Mkdir(filepath.Join(home, ".codex"), 0o700))
	check(t, os.WriteFile(filepath.Join(home, ".codex", "config.toml"), fmt.Appendf(nil, codexConfig, web.URL, cli, servers), 0o600))

	ask := func(t *testing.T, options ...string) {
		args := slices.Concat([]string{"exec", "--skip-git-repo-check"}, options, []string{"Add 19 and 23."})
		cmd := exec.CommandContext(bounded(t), npmProgram("codex"), args...)
		cmd.Dir = project
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
		cmd.WaitDelay = time.Second
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil || !strings.Contains(string(out), "The sum of 19 and 23 is 42") {
			t.Errorf("codex: %v\n%s%s", err, out, &stderr)
		}
		check(t, os.Remove(started))
	}
	// Codex begins its turn without a server that is slow to list, unless that is required.
	t.Run("the first run, as a required server", func(t *testing.T) { ask(t, "-c", "mcp_servers.gateway.required=true") })
	// By now the gateway knows which server not to wait for.
	t.Run("a later run, with Codex's defaults", func(t *testing.T) { ask(t) })
}

// codexConfig leaves Codex's timeouts for servers as they are.
const codexConfig = `model = "scripted"
model_provider = "loopback"

[model_providers.loopback]
name = "loopback"
base_url = %q
wire_api = "responses"

[mcp_servers.gateway]
command = %q
args = ["serve", "-c", %q]
`

type offeredTool struct {
	Name  string
	Tools []offeredTool // of a namespace
}

// scriptedModel speaks OpenAI's Responses API. It calls the tool for sums if it is offered that, and then repeats the result.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Tools []offeredTool
		Input []struct {
			Type   string
			Output json.RawMessage
		}
	}
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/responses" || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}

	item := callSum("", request.Tools)
	if item == nil {
		item = say(fmt.Sprint("I have no tool for sums, only ", request.Tools))
	}
	for _, input := range request.Input {
		if input.Type == "function_call_output" {
			item = say("The tool said: " + string(input.Output))
		}
	}

	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range []map[string]any{
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": map[string]string{"id": "response"}},
	} {
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encode(event))
	}
}

// callSum returns a call of the healthy server's tool, or nil if that is not offered.
func callSum(namespace string, tools []offeredTool) map[string]any {
	for _, tool := range tools {
		if strings.HasSuffix(strings.ReplaceAll(tool.Name, "-", "_"), "healthy__get_sum") {
			return map[string]any{"type": "function_call", "call_id": "call", "namespace": namespace, "name": tool.Name, "arguments": `{"a":19,"b":23}`}
		}
		if call := callSum(tool.Name, tool.Tools); call != nil {
			return call
		}
	}
	return nil
}

func say(text string) map[string]any {
	return map[string]any{"type": "message", "role": "assistant", "content": []map[string]string{{"type": "output_text", "text": text}}}
}

// rerunOffline runs this test again in a new network namespace, or skips it if the system allows none.
func rerunOffline(t *testing.T) {
	inNamespace := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd
	}
	if err := inNamespace(exec.Command("true")).Run(); err != nil {
		t.Skipf("no network namespace can be made: %v", err)
	}
	cmd := inNamespace(exec.CommandContext(t.Context(), must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$"))
	cmd.Env = append(os.Environ(), offlineMark+"=1", cliVariable+"="+cli)
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil && strings.Contains(string(out), "--- SKIP"):
		t.Skipf("%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS"):
		t.Fatalf("%v\n%s", err, out)
	}
}

// useLoopbackOnly brings loopback up, which is down in a new namespace. It ends the test if there is another way out.
func useLoopbackOnly(t *testing.T) {
	for _, device := range must(net.Interfaces()) {
		if device.Flags&net.FlagUp != 0 {
			t.Fatalf("this is no new network namespace: %s is up", device.Name)
		}
	}
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	defer func() { _ = unix.Close(socket) }()
	loopback := must(unix.NewIfreq("lo"))
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		t.Skipf("the network namespace cannot have loopback: %v", err)
	}
}
