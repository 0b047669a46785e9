//go:build interop && unix

package gateway_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
)

// site is a folder with a config for the real command.
type site struct{ binary, dir, config string }

func buildCLI(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "mcpvisor")
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/mcpvisor").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// newSite lets alice, bob and the client on stdio use everything.
func newSite(t *testing.T, binary string, servers func(dir string) map[string]any) *site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	cfg := guarded(everything, everything)
	cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Local: true, Profile: "alice"})
	data, err := json.Marshal(map[string]any{"mcpServers": servers(dir), "auth": cfg.Auth, "authorization": cfg.Authorization})
	must(t, err)
	s := &site{binary, dir, filepath.Join(dir, "mcp.json")}
	must(t, os.WriteFile(s.config, data, 0o600))
	return s
}

func (s *site) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir}
	return cmd
}

// background starts a process that is stopped when the test ends, and returns a reader of its log.
func background(t *testing.T, cmd *exec.Cmd) (log func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer file.Close()
	cmd.Stderr = file
	must(t, cmd.Start())
	log = func() string {
		data, _ := os.ReadFile(file.Name())
		return string(data)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if _ = cmd.Wait(); t.Failed() {
			t.Log(log())
		}
	})
	return log
}

func (s *site) serveHTTP(t *testing.T) (address string, process *os.Process) {
	cmd := s.command(s.binary, "serve", "-c", s.config, "--http", "127.0.0.1:0")
	log, serving := background(t, cmd), regexp.MustCompile(`http://(.*)/mcp`)
	eventually(t, "it serves", func() bool { return serving.MatchString(log()) })
	return serving.FindStringSubmatch(log())[1], cmd.Process
}

func TestRealClientsUseRealServers(t *testing.T) {
	npm := os.Getenv("MCPVISOR_NPM_DIR")
	if npm == "" {
		t.Fatal("set MCPVISOR_NPM_DIR to the folder that holds node_modules, or run make interop")
	}
	bin := func(name string) string { return filepath.Join(npm, "node_modules/.bin/mcp-server-"+name) }
	servers := func(dir string) map[string]any {
		return map[string]any{
			"everything": map[string]any{"command": "sh", "args": []string{"-c", `echo $$ >"$0"; exec "$1"`, filepath.Join(dir, "pid"), bin("everything")}},
			"files":      map[string]any{"command": []string{bin("filesystem"), dir}},
			"memory":     map[string]any{"command": []string{bin("memory")}, "env": map[string]string{"MEMORY_FILE_PATH": filepath.Join(dir, "memory")}},
			"thinking":   map[string]any{"command": []string{bin("sequential-thinking")}},
		}
	}
	clients := map[string]func(*testing.T, *site, []string) map[string]string{
		"TypeScript": func(t *testing.T, s *site, target []string) (seen map[string]string) {
			var log strings.Builder
			cmd := s.command("node", append([]string{"testdata/client.mjs", npm, s.dir}, target...)...)
			cmd.Stderr = &log
			if out, err := cmd.Output(); err != nil || json.Unmarshal(out, &seen) != nil {
				t.Fatalf("%v\n%s%s", err, out, &log)
			}
			return seen
		},
		"go-sdk modern": goClient("2026-07-28"),
		"go-sdk legacy": goClient("2025-11-25"),
	}
	binary := buildCLI(t)
	for name, use := range clients {
		for _, over := range []string{"stdio", "HTTP"} {
			t.Run(name+" over "+over, func(t *testing.T) {
				s := newSite(t, binary, servers)
				target := []string{binary, "serve", "-c", s.config}
				if over == "HTTP" {
					address, _ := s.serveHTTP(t)
					target = []string{"http://" + address + "/mcp", aliceToken}
				}
				seen := use(t, s, target)
				for step, want := range map[string]string{
					"tools": "thinking__sequentialthinking", "file": "héllo", "memory": "Babbage", "elicitation": "Name: Ada", "sampling": "a haiku",
					"prompt": "simple prompt", "resource": "Resource 7", "killed": "may or may not have run", "after": "Echo: back",
				} {
					contains(t, step, seen[step], want)
				}
			})
		}
	}
}

type bearer struct {
	http.Transport
	token string
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.Transport.RoundTrip(r)
}

func goClient(protocol string) func(*testing.T, *site, []string) map[string]string {
	return func(t *testing.T, s *site, target []string) map[string]string {
		var transport mcp.Transport = &mcp.CommandTransport{Command: s.command(target[0], target[1:]...)}
		if strings.HasPrefix(target[0], "http") {
			web := &bearer{token: target[1]}
			defer web.CloseIdleConnections()
			transport = &mcp.StreamableClientTransport{Endpoint: target[0], HTTPClient: &http.Client{Transport: web}}
		}
		kill := sync.OnceFunc(func() {
			noted, _ := os.ReadFile(filepath.Join(s.dir, "pid"))
			if pid, err := strconv.Atoi(strings.TrimSpace(string(noted))); err != nil || syscall.Kill(pid, syscall.SIGKILL) != nil {
				t.Errorf("the server %q could not be killed", noted)
			}
		})
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
			},
			CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "a haiku"}}, nil
			},
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { kill() },
		}).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
		must(t, err)
		defer session.Close()
		equal(t, "the protocol", session.InitializeResult().ProtocolVersion, protocol)

		show := func(result any, err error) string {
			must(t, err)
			data, _ := json.Marshal(result)
			return string(data)
		}
		call := func(name, arguments string) string {
			params := &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)}
			if strings.Contains(name, "long-running") {
				params.SetProgressToken(1)
			}
			return commands.NewResult([]byte(show(session.CallTool(t.Context(), params)))).Text()
		}
		path := quote(filepath.Join(s.dir, "note.txt"))
		seen := map[string]string{"tools": show(session.ListTools(t.Context(), nil))}
		call("files__write_file", `{"path":`+path+`,"content":"héllo"}`)
		seen["file"] = call("files__read_text_file", `{"path":`+path+`}`)
		seen["memory"] = call("memory__create_entities", `{"entities":[{"name":"Babbage","entityType":"person","observations":[]}]}`)
		seen["elicitation"] = call("everything__trigger-elicitation-request", "{}")
		seen["sampling"] = call("everything__trigger-sampling-request", `{"prompt":"write"}`)
		seen["prompt"] = show(session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "everything__simple-prompt"}))
		seen["resource"] = show(session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "demo://resource/dynamic/text/7"}))
		seen["killed"] = call("everything__trigger-long-running-operation", `{"duration":60,"steps":600}`)
		seen["after"] = call("everything__echo", `{"message":"back"}`)
		return seen
	}
}
