//go:build linux

package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"time"

	mcpgoclient "github.com/mark3labs/mcp-go/client"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// ctx can be cancelled, as a real caller's can, since watching it has a cost.
var ctx, _ = context.WithCancel(context.Background())

// job is a call that every contender makes, with the same raw arguments, and
// whose text each reads.
type job struct {
	arguments json.RawMessage
	text      string
}

func newJob(argumentBytes, resultBytes int) job {
	j := job{arguments: json.RawMessage(`{"path":"src/main.go"}`), text: sourceText(resultBytes)}
	if argumentBytes > 0 {
		j.arguments = json.RawMessage(`{"text":` + quoted(sourceText(argumentBytes)) + `}`)
	}
	return j
}

func (j job) verify(text string) {
	if text != j.text {
		log.Panicf("a contender read %d bytes that are not the %d sent: %.200s", len(text), len(j.text), text)
	}
}

func spawn(b *supervisor.Builder) *supervisor.Runtime { return must(b.RequireAll().Spawn(ctx)) }

func (j job) viaCall(name string, rt *supervisor.Runtime) contender {
	return contender{name: name, stop: func() { rt.Close() }, call: func() {
		j.verify(must(rt.Call(ctx, "s__read", j.arguments)).Text())
	}}
}

func (j job) viaChannel(rt *supervisor.Runtime) contender {
	return contender{name: "channel", call: func() {
		call := commands.NewCallTool(ctx, "s__read", j.arguments)
		select {
		case rt.Commands() <- call:
			j.verify(must(call.Wait()).Text())
		case <-rt.Done():
			log.Panic("the runtime has closed")
		}
	}}
}

func connectSDK(t mcp.Transport) *mcp.ClientSession {
	return must(mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, t, nil))
}

func (j job) viaSDK(t mcp.Transport) contender {
	session := connectSDK(t)
	return contender{name: "go-sdk", peer: true, stop: func() { session.Close() }, call: func() {
		text, _ := must(session.CallTool(ctx, &mcp.CallToolParams{Name: "read", Arguments: j.arguments})).Content[0].(*mcp.TextContent)
		j.verify(text.Text)
	}}
}

func (j job) viaMCPGo(c *mcpgoclient.Client) contender {
	check(c.Start(ctx))
	must(c.Initialize(ctx, mcpgo.InitializeRequest{Params: mcpgo.InitializeParams{ClientInfo: mcpgo.Implementation{Name: "bench", Version: "1"}}}))
	return contender{name: "mcp-go", peer: true, stop: func() { c.Close() }, call: func() {
		request := mcpgo.CallToolRequest{Params: mcpgo.CallToolParams{Name: "read", Arguments: j.arguments}}
		text, _ := must(c.CallTool(ctx, request)).Content[0].(mcpgo.TextContent)
		j.verify(text.Text)
	}}
}

// pooled gives the peers the connection pool that mcpvisor has by default.
func pooled() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 4 * time.Second}}
}
