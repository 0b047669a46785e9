package gateway_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

// dialing says what kind of client to be.
type dialing struct {
	legacy, stdio bool
	token         string
	capabilities  string
	version       string // of a legacy client
}

func (d dialing) String() string {
	if d.stdio {
		return era(d.legacy) + " client on stdio"
	}
	return era(d.legacy) + " client on HTTP"
}

func (d dialing) answering() dialing {
	d.capabilities = `{"elicitation":{"form":{},"url":{}},"sampling":{}}`
	return d
}

// wire is a message as the gateway wrote it.
type wire struct {
	ID, Params, Result json.RawMessage
	Method             string
	Error              *commands.ServerError
	status             int
}

// text is that of a tool's result. Without one it says what came instead, so that a failed test shows why.
func (w wire) text() string {
	if w.Result == nil {
		return fmt.Sprintf("no result (HTTP status %d): %s", w.status, w)
	}
	return commands.NewResult(w.Result).Text()
}

func (w wire) String() string {
	if w.Error != nil {
		return fmt.Sprintf("error %d: %s", w.Error.Code, w.Error.Message)
	}
	return w.Method + string(w.Params) + string(w.Result)
}

// client speaks raw JSON-RPC, so that tests see the gateway's very bytes.
type client struct {
	dialing
	t        testing.TB
	http     *http.Client
	url      string
	session  string
	stdin    io.WriteCloser
	served   chan error // what ServeStdio returned
	greeting wire
	// inbox gets all that is no reply to a request.
	inbox chan wire

	ctx     context.Context
	workers sync.WaitGroup
	lastID  atomic.Int64
	waiting sync.Map // of chan wire, by id
}

func (r *rig) dial(t testing.TB, d dialing) *client {
	t.Helper()
	c := r.connect(t, d)
	c.greet()
	return c
}

// connect returns a client that has sent nothing yet.
func (r *rig) connect(t testing.TB, d dialing) *client {
	ctx, cancel := context.WithCancel(context.Background())
	d.capabilities = cmp.Or(d.capabilities, "{}")
	d.version = cmp.Or(d.version, "2025-11-25")
	c := &client{dialing: d, t: t, http: r.http, url: r.url + "/mcp", inbox: make(chan wire, 1024), ctx: ctx, served: make(chan error, 1)}
	t.Cleanup(func() {
		cancel()
		c.workers.Wait()
	})
	if d.stdio {
		in, stdin := io.Pipe()
		stdout, out := io.Pipe()
		c.stdin = stdin
		c.workers.Go(func() {
			c.served <- r.ServeStdio(ctx, in, out)
			in.Close()
			out.Close()
		})
		c.workers.Go(func() { c.read(stdout, 0) })
	}
	return c
}

func (c *client) greet() {
	c.t.Helper()
	if !c.legacy {
		c.greeting = c.do("server/discover", "")
		return
	}
	c.greeting = c.do("initialize", `"protocolVersion":"`+c.version+`","clientInfo":{"name":"test","version":"1"},"capabilities":`+c.capabilities)
	if c.greeting.Result != nil {
		c.send(c.ctx, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
}

func (c *client) request(ctx context.Context, verb, body string) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, verb, c.url, strings.NewReader(body))
	set := func(key, value string) {
		if value != "" {
			req.Header.Set(key, value)
		}
	}
	set("Content-Type", "application/json")
	set("Accept", "application/json, text/event-stream")
	set("Mcp-Session-Id", c.session)
	set("Mcp-Protocol-Version", c.version)
	if c.token != "" {
		set("Authorization", "Bearer "+c.token)
	}
	if !c.legacy {
		var m struct {
			Method string
			Params struct{ Name, URI, TaskID string }
		}
		_ = json.Unmarshal([]byte(body), &m)
		set("Mcp-Protocol-Version", "2026-07-28")
		set("Mcp-Method", m.Method)
		set("Mcp-Name", m.Params.Name+m.Params.URI+m.Params.TaskID)
	}
	return req
}

// send returns when the message's response has ended, with its status.
func (c *client) send(ctx context.Context, line string) (status int) {
	if c.stdio {
		_, _ = io.WriteString(c.stdin, line+"\n")
		return 0
	}
	resp, err := c.http.Do(c.request(ctx, http.MethodPost, line))
	if err != nil {
		if ctx.Err() == nil {
			c.t.Logf("the POST failed: %v", err)
		}
		return 0
	}
	defer resp.Body.Close()
	if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
		c.session = id
	}
	c.read(resp.Body, resp.StatusCode)
	return resp.StatusCode
}

func (c *client) read(r io.Reader, status int) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		m := wire{status: status}
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &m) != nil {
			continue
		}
		if replied, ok := c.waiting.Load(string(m.ID)); ok && m.Method == "" {
			replied.(chan wire) <- m
		} else {
			c.inbox <- m
		}
	}
}

// body writes a request. meta holds further members of _meta.
func (c *client) body(id, method, members string, meta ...string) string {
	if !c.legacy {
		meta = append(meta, `"io.modelcontextprotocol/protocolVersion":"2026-07-28"`, `"io.modelcontextprotocol/clientCapabilities":`+c.capabilities)
	}
	if meta != nil {
		members = strings.TrimPrefix(members+`,"_meta":{`+strings.Join(meta, ",")+"}", ",")
	}
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{` + members + "}}"
}

// pending is a request on its way.
type pending struct {
	c       *client
	id      string
	replied chan wire
	hangUp  context.CancelFunc
}

func (c *client) start(method, members string, meta ...string) *pending {
	ctx, cancel := context.WithCancel(c.ctx)
	p := &pending{c, strconv.FormatInt(c.lastID.Add(1), 10), make(chan wire, 2), cancel}
	c.waiting.Store(p.id, p.replied)
	line := c.body(p.id, method, members, meta...)
	if c.stdio {
		c.send(ctx, line)
	} else {
		c.workers.Go(func() { p.replied <- wire{status: c.send(ctx, line)} })
	}
	return p
}

func (p *pending) wait() wire {
	p.c.t.Helper()
	return receive(p.c.t, p.replied)
}

// cancel withdraws the request in the way of the client's era and transport.
func (p *pending) cancel() {
	if p.c.legacy || p.c.stdio {
		p.c.send(p.c.ctx, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":`+p.id+`}}`)
	} else {
		p.hangUp()
	}
}

func (c *client) do(method, members string, meta ...string) wire {
	c.t.Helper()
	return c.start(method, members, meta...).wait()
}

func calling(tool, arguments string) string {
	return `"name":"` + tool + `","arguments":` + cmp.Or(arguments, "{}")
}

func (c *client) call(tool, arguments string, meta ...string) wire {
	c.t.Helper()
	return c.do("tools/call", calling(tool, arguments), meta...)
}
