//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	gatewayCallers = 24
	gatewayToken   = "a-token-for-the-benchmark-only-0123456789"
	initialize     = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":%s}}`
	initialized    = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
)

// agentScript is the JSON that a gateway's client sends: once of itself, and with each call.
type agentScript struct{ clientInfo, arguments string }

var plainAgent = agentScript{clientInfo: `{"name":"bench","version":"1"}`, arguments: `{"path":"src/main.go"}`}

// benchGateways measures the CPU time of each gateway's own process. The
// callers only check that the text came back, so that they leave it the machine.
func benchGateways() {
	t := table{name: "Gateway", head: "transport, size | mcpvisor | go-sdk proxy | supergateway | CPU lead | time lead | proxy with JSON replies | CPU lead over that | net/http alone"}
	for _, over := range []string{"HTTP", "HTTP modern", "stdio"} {
		for _, bytes := range []int{150, 16 << 10, 1 << 20} {
			row := over + ", " + size(bytes)
			if !t.wants(row) {
				continue
			}
			server := canned{bytes: bytes, modern: over == "HTTP modern"}
			gateways := stdioGateways
			if over != "stdio" {
				gateways = httpGateways
			}
			r := race(gatewayCallers, 3**turn, gateways(server, plainAgent)...)
			used := func(name string) string { return duration(r.median(name, cpu)) }
			t.row(row, used("mcpvisor"), used("proxy"), used("supergateway"), r.lead("mcpvisor", cpu), r.lead("mcpvisor", seconds),
				used("json"), strings.TrimPrefix(fmt.Sprintf("%.2fx", r.over("json", "mcpvisor", cpu)), "0.00x"), used("floor"))
		}
	}
}

// gatewayConfig has a token, a profile and an audit file.
func gatewayConfig(server canned) string {
	return writeConfig(fleet(1, server), fmt.Sprintf(`,
		"auth": {"tokens": {"bench": %q}},
		"authorization": {
			"profiles": {"reader": {"servers": ["s"]}},
			"callers": [{"token": "bench", "profile": "reader"}, {"local": true, "profile": "reader"}]
		},
		"audit": {"file": %q}`, gatewayToken, filepath.Join(scratch, "audit.jsonl")))
}

func httpGateways(server canned, agent agentScript) []contender {
	gateways := []contender{
		ownGateway(server, agent),
		proxyGateway("proxy", "http", server, agent),
		proxyGateway("json", "json", server, agent),
		proxyGateway("floor", "floor", server, agent),
	}
	if server.modern {
		return gateways // supergateway's stateful mode, its fastest, is for legacy sessions
	}
	return append(gateways, superGateway(server, agent))
}

func ownGateway(server canned, agent agentScript) contender {
	return gatewayOnPort("mcpvisor", "s__read", server, agent, func(port string) *exec.Cmd {
		return exec.Command(cli(), "serve", "--http", "127.0.0.1:"+port, "-c", gatewayConfig(server))
	})
}

// proxyGateway takes a mode of [serveProxy].
func proxyGateway(name, mode string, server canned, agent agentScript) contender {
	url, pid, stop := startHTTP(append([]string{"proxy", mode}, server.args("canned")...)...)
	return contender{name: name, peer: mode == "http", pid: pid, call: httpCaller(url, "read", server, agent), stop: stop}
}

func superGateway(server canned, agent agentScript) contender {
	return gatewayOnPort("supergateway", "read", server, agent, func(port string) *exec.Cmd {
		// The preload keeps it on loopback.
		return exec.Command("node", "--require", must(filepath.Abs("../conformance/loopback.cjs")), "../../../.cache/bench/node_modules/.bin/supergateway",
			"--stdio", self+" "+strings.Join(server.args("canned"), " "), "--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port", port)
	})
}

func gatewayOnPort(name, tool string, server canned, agent agentScript, command func(port string) *exec.Cmd) contender {
	port := freePort()
	cmd := command(port)
	cmd.Env = append(cmd.Environ(), "XDG_CACHE_HOME="+scratch, "XDG_CONFIG_HOME="+scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	must(cmd.StdinPipe()) // supergateway ends when its stdin does
	check(cmd.Start())
	awaitPort(port)
	return contender{name: name, peer: name != "mcpvisor", pid: cmd.Process.Pid, call: httpCaller("http://127.0.0.1:"+port+"/mcp", tool, server, agent), stop: func() {
		check(cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait()
	}}
}

func (a agentScript) toolCall(id int64, tool string, server canned) string {
	var meta string
	if server.modern {
		meta = `,"_meta":{"` + mcp.MetaKeyProtocolVersion + `":"2026-07-28","` + mcp.MetaKeyClientCapabilities + `":{}}`
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s%s}}`, id, tool, a.arguments, meta)
}

func wantText(reply []byte, server canned) {
	if head := reply[:min(len(reply), 400)]; len(reply) < server.bytes || !bytes.Contains(head, []byte(`"content"`)) || bytes.Contains(reply[max(0, len(reply)-400):], []byte(`"isError":true`)) {
		log.Panicf("a gateway answered %s", head)
	}
}

func httpCaller(url, tool string, server canned, agent agentScript) func() {
	client, buffers := pooled(), sync.Pool{New: func() any { return new(bytes.Buffer) }}
	header := http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Authorization": {"Bearer " + gatewayToken},
	}
	post := func(body string, into io.Writer) http.Header {
		req := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)))
		req.Header = header
		resp := must(client.Do(req))
		defer resp.Body.Close()
		must(io.Copy(into, resp.Body))
		return resp.Header
	}
	if server.modern {
		maps.Copy(header, http.Header{"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool}})
	} else {
		session := post(fmt.Sprintf(initialize, agent.clientInfo), io.Discard).Get("Mcp-Session-Id")
		header = header.Clone()
		maps.Copy(header, http.Header{"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {session}})
		post(initialized, io.Discard)
	}
	var ids atomic.Int64
	return func() {
		reply, _ := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(reply)
		reply.Reset()
		post(agent.toolCall(ids.Add(1), tool, server), reply)
		wantText(reply.Bytes(), server)
	}
}

func stdioGateways(server canned, agent agentScript) []contender {
	return []contender{
		stdioCaller("mcpvisor", "s__read", server, agent, exec.Command(cli(), "serve", "-c", gatewayConfig(server))),
		stdioCaller("proxy", "read", server, agent, exec.Command(self, append([]string{"proxy", "stdio"}, server.args("canned")...)...)),
	}
}

func stdioCaller(name, tool string, server canned, agent agentScript, cmd *exec.Cmd) contender {
	cmd.Env = append(cmd.Environ(), "XDG_CACHE_HOME="+scratch, "XDG_CONFIG_HOME="+scratch)
	stdin, stdout := must(cmd.StdinPipe()), bufio.NewReaderSize(must(cmd.StdoutPipe()), 4<<20)
	check(cmd.Start())
	send := func(message string) { must(io.WriteString(stdin, message+"\n")) }
	send(fmt.Sprintf(initialize, agent.clientInfo))
	must(stdout.ReadSlice('\n'))
	send(initialized)

	var ids atomic.Int64
	var waiting sync.Map // id to channel
	go func() {
		for line, err := stdout.ReadSlice('\n'); err == nil; line, err = stdout.ReadSlice('\n') {
			if _, rest, ok := bytes.Cut(line[:min(len(line), 64)], []byte(`"id":`)); ok {
				wantText(line, server)
				done, _ := waiting.LoadAndDelete(string(rest[:bytes.IndexByte(rest, ',')]))
				close(done.(chan struct{}))
			}
		}
	}()
	return contender{name: name, peer: name != "mcpvisor", pid: cmd.Process.Pid, call: func() {
		id, done := ids.Add(1), make(chan struct{})
		waiting.Store(strconv.FormatInt(id, 10), done)
		send(agent.toolCall(id, tool, server))
		<-done
	}, stop: func() {
		stdin.Close()
		_ = cmd.Wait()
	}}
}

// serveProxy is the plainest gateway on go-sdk: no token, profile or audit.
func serveProxy(args []string) {
	if args[0] == "floor" {
		serveFloor(parseCanned(args[2:]))
		return
	}
	upstream := connectSDK(&mcp.CommandTransport{Command: exec.Command(self, args[1:]...)})
	defer upstream.Close()
	server := mcp.NewServer(&mcp.Implementation{Name: "proxy", Version: "1"}, nil)
	for _, tool := range must(upstream.ListTools(ctx, nil)).Tools {
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return upstream.CallTool(ctx, &mcp.CallToolParams{Name: req.Params.Name, Arguments: req.Params.Arguments})
		})
	}
	if args[0] == "stdio" {
		_ = server.Run(ctx, &mcp.StdioTransport{})
		return
	}
	options := &mcp.StreamableHTTPOptions{Stateless: parseCanned(args[2:]).modern, JSONResponse: args[0] == "json"}
	serveUntilEOF(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
}

// serveFloor shows what net/http costs any gateway: it parses no JSON and has no server behind it.
func serveFloor(server canned) {
	reply := []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + strings.Repeat("x", server.bytes) + `"}]}}`)
	serveUntilEOF(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
		_, _ = w.Write(reply)
	}))
}
