//go:build interop && unix

package interop_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// entry is a stdio server in a config file.
type entry struct {
	Command string            `json:"command"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
}

// agent calls tools as one session of one user, and returns their text. A result with isError is an error.
type agent func(ctx context.Context, tool, args string) (string, error)

// fillForm is the person behind an agent, who fills in one form. It may be nil if the server never asks.
type fillForm func(message string) map[string]any

// text returns the text of a call that must succeed.
func (a agent) text(t *testing.T, tool, args string) string {
	t.Helper()
	text, err := a(bounded(t), tool, args)
	if err != nil {
		t.Fatalf("%s %s: %v", tool, args, err)
	}
	return text
}

func resultText(res *commands.Result) (string, error) {
	if res.IsError {
		return "", errors.New(res.Text())
	}
	return res.Text(), nil
}

// frontend is a way for agents to reach a supervised server.
type frontend struct {
	name string
	// hasSessions says that one user can have more than one session.
	hasSessions bool
	// start runs the server as "s", and returns a function that opens a new session for one of the users.
	start func(t *testing.T, server entry, users ...string) (connect func(user string, fill fillForm) agent)
}

var frontends = []frontend{
	{"library", true, startLibrary},
	{"serve to legacy clients", true, startGateway(legacy)},
	{"serve to modern clients", false, startGateway(modern)},
}

func startLibrary(t *testing.T, server entry, _ ...string) func(string, fillForm) agent {
	file := must(json.Marshal(map[string]any{"mcpServers": map[string]entry{"s": server}}))
	rt, err := supervisor.MCP().FromJSON(file).RequireAll().Spawn(bounded(t))
	check(t, err)
	t.Cleanup(func() {
		var trees []int
		for _, instance := range rt.Instances() {
			if instance.PID > 0 {
				trees = append(trees, instance.PID)
				trees = append(trees, descendants(instance.PID)...)
			}
		}
		check(t, rt.Close())
		wantGone(t, trees)
	})

	sessions := 0
	return func(user string, fill fillForm) agent {
		sessions++
		view := rt.User(user).Session(fmt.Sprint(sessions))
		questions := view.Elicitations()
		go func() {
			select {
			case question := <-questions:
				if err := question.Accept(fill(question.Message)); err != nil {
					t.Errorf("%s's answer: %v", user, err)
				}
			case <-t.Context().Done():
			}
		}()
		return func(ctx context.Context, tool, args string) (string, error) {
			res, err := view.Call(ctx, tool, []byte(args))
			if err != nil {
				return "", err
			}
			return resultText(res)
		}
	}
}

// startGateway runs mcpvisor serve with a token for each user, and connects go-sdk clients of the protocol.
func startGateway(protocol string) func(*testing.T, entry, ...string) func(string, fillForm) agent {
	return func(t *testing.T, server entry, users ...string) func(string, fillForm) agent {
		tokens := map[string]string{}
		var callers []map[string]string
		for _, user := range users {
			tokens[user] = "the-test-token-of-" + user
			callers = append(callers, map[string]string{"token": user, "profile": "all"})
		}
		all := map[string][]string{"servers": {"*"}, "tools": {"*"}}
		url := serve(t, must(json.Marshal(map[string]any{
			"mcpServers":    map[string]entry{"s": server},
			"auth":          map[string]any{"tokens": tokens},
			"authorization": map[string]any{"profiles": map[string]any{"all": all}, "callers": callers},
		})))
		return func(user string, fill fillForm) agent { return dialGateway(t, url, tokens[user], protocol, fill) }
	}
}

// serve runs mcpvisor serve until the test ends, and returns its URL.
func serve(t *testing.T, config []byte) string {
	home := t.TempDir()
	file := filepath.Join(home, "mcp.json")
	check(t, os.WriteFile(file, config, 0o600))
	cmd := exec.Command(cli, "serve", "-c", file, "--http", "127.0.0.1:0")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	log := background(t, cmd, syscall.SIGTERM)

	url := regexp.MustCompile(`http://127\S+/mcp`)
	eventually(t, func() bool { return url.MatchString(log()) })
	return url.FindString(log())
}

func dialGateway(t *testing.T, url, token, protocol string, fill fillForm) agent {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: fill(req.Params.Message)}, nil
		},
	})
	web := &bearer{token: token}
	t.Cleanup(web.CloseIdleConnections)
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: web}}
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	wantEqual(t, session.InitializeResult().ProtocolVersion, protocol)

	return func(ctx context.Context, tool, args string) (string, error) {
		res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
		if err != nil {
			return "", err
		}
		return resultText(commands.NewResult(must(json.Marshal(res))))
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
