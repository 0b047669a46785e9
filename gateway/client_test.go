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

func (w wire) text() string { return commands.NewResult(w.Result).Text() }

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
	c.greeting = c.do("initialize", `"protocolVersion":"2025-11-25","clientInfo":{"name":"test","version":"1"},"capabilities":`+c.capabilities)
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
	set("Mcp-Protocol-Version", "2025-11-25")
	if c.token != "" {
		set("Authorization", "Bearer "+c.token)
	}
	if !c.legacy {
		var m struct {
			Method string
			Params struct{ Name, URI string }
		}
		_ = json.Unmarshal([]byte(body), &m)
		set("Mcp-Protocol-Version", "2026-07-28")
		set("Mcp-Method", m.Method)
		set("Mcp-Name", m.Params.Name+m.Params.URI)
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

// names returns one member of each item of a list.
func (c *client) names(method, key, member string) (names []string) {
	c.t.Helper()
	var result map[string]json.RawMessage
	var items []map[string]any
	if reply := c.do(method, ""); json.Unmarshal(reply.Result, &result) != nil || json.Unmarshal(result[key], &items) != nil {
		c.t.Fatalf("%s: %v", method, reply)
	}
	for _, item := range items {
		names = append(names, item[member].(string))
	}
	return names
}

func (c *client) tools() []string { return c.names("tools/list", "tools", "name") }

// expect skips to the next message with this method.
func (c *client) expect(method string) wire {
	c.t.Helper()
	for {
		if m := receive(c.t, c.inbox); m.Method == method {
			return m
		}
	}
}

// unread returns the messages with this method that have come so far.
func (c *client) unread(method string) (found []wire) {
	for range len(c.inbox) {
		if m := <-c.inbox; m.Method == method {
			found = append(found, m)
		}
	}
	return found
}

// listen has all list changes, and updates of the resources, come to the inbox.
// The channel gets a value when the stream ends.
func (c *client) listen(uris ...string) <-chan wire {
	c.t.Helper()
	if !c.legacy {
		list, _ := json.Marshal(append([]string{}, uris...))
		p := c.start("subscriptions/listen",
			`"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true,"resourceSubscriptions":`+string(list)+`}`)
		c.expect("notifications/subscriptions/acknowledged")
		return p.replied
	}
	for _, uri := range uris {
		equal(c.t, "subscribing", c.do("resources/subscribe", `"uri":"`+uri+`"`).String(), "{}")
	}
	ended := make(chan wire, 1)
	if !c.stdio {
		resp, err := c.http.Do(c.request(c.ctx, http.MethodGet, ""))
		must(c.t, err)
		c.workers.Go(func() {
			defer resp.Body.Close()
			c.read(resp.Body, resp.StatusCode)
			ended <- wire{}
		})
	}
	return ended
}

// asked is a server's request, in either era.
type asked struct {
	Method string
	Params json.RawMessage
	// retry holds the members that a modern client answers with, but for the answer itself.
	retry  func(answer string) string
	answer func(answer string) wire
}

// ask makes a call that causes one request of the server's.
func (c *client) ask(tool, arguments string) (q asked) {
	c.t.Helper()
	p := c.start("tools/call", calling(tool, arguments))
	if c.legacy {
		m := receive(c.t, c.inbox)
		for m.ID == nil {
			m = receive(c.t, c.inbox)
		}
		return asked{Method: m.Method, Params: m.Params, answer: func(answer string) wire {
			c.send(c.ctx, `{"jsonrpc":"2.0","id":`+string(m.ID)+`,"result":`+answer+`}`)
			return p.wait()
		}}
	}
	var round struct {
		ResultType, RequestState string
		InputRequests            map[string]asked
	}
	if reply := p.wait(); json.Unmarshal(reply.Result, &round) != nil || round.ResultType != "input_required" || len(round.InputRequests) != 1 {
		c.t.Fatalf("no question: %v", reply)
	}
	var key string
	for key, q = range round.InputRequests {
	}
	q.retry = func(answer string) string {
		return calling(tool, arguments) + `,"requestState":` + quote(round.RequestState) + `,"inputResponses":{"` + key + `":` + answer + `}`
	}
	q.answer = func(answer string) wire { return c.do("tools/call", q.retry(answer)) }
	return q
}
