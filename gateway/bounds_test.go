package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	overCallerBytes = "error 429: your requests, results and sessions hold too much memory"
	nothingHeld     = "mcpvisor_gateway_held_bytes 0"
)

// small lets a caller hold one message of 600 kB, and all callers two.
var small = gateway.Settings{MaxBodyBytes: 600_000, MaxCallerBytes: 1_000_000, MaxBytes: 1_500_000}

// open returns a connection of its own to a gateway in a bubble.
func (r *rig) open(t *testing.T) net.Conn {
	conn, err := r.http.Transport.(*http.Transport).DialContext(t.Context(), "", "")
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// beginUpload announces a body of size bytes, and sends one. The channel gets the
// response's status, or 0 if the connection is closed without one.
func (r *rig) beginUpload(t *testing.T, path, token string, size int) (net.Conn, <-chan int) {
	conn, status := r.open(t), make(chan int, 1)
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/json\r\nAccept: */*\r\n"+
		"Authorization: Bearer %s\r\nContent-Length: %d\r\n\r\n{", path, token, size)
	go func() {
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			status <- 0
			return
		}
		status <- resp.StatusCode
	}()
	synctest.Wait()
	return conn, status
}

func isClosed(conn net.Conn) bool {
	synctest.Wait()
	return conn.SetDeadline(time.Time{}) != nil
}

func TestAnUnfinishedBodyIsNotWaitedForForEver(t *testing.T) {
	for _, test := range []struct {
		path, token string
		wait        time.Duration
	}{
		{"/mcp", aliceToken, time.Minute},
		{"/mcp", "wrong", time.Second},
		{"/.well-known/oauth-protected-resource", "", time.Second},
	} {
		inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
			conn, _ := r.beginUpload(t, test.path, test.token, 100)
			time.Sleep(test.wait - time.Millisecond)
			equal(t, fmt.Sprint(test, " is closed early"), isClosed(conn), false)
			time.Sleep(2 * time.Second)
			equal(t, fmt.Sprint(test, " is closed"), isClosed(conn), true)
		})
	}
}

func TestUploadsAreTakenFromTheBudgetBeforeTheyAreRead(t *testing.T) {
	inBubble(t, small, func(t *testing.T, r *rig) {
		cfg := limited(small)
		cfg.Auth.Tokens["carol"] = "carol-0123456789abcdef"
		must(t, r.Reconfigure(cfg))
		first, _ := r.beginUpload(t, "/mcp", aliceToken, 600_000)
		_, status := r.beginUpload(t, "/mcp", aliceToken, 600_000)
		equal(t, "a second of one caller's", receive(t, status), http.StatusTooManyRequests)
		second, status := r.beginUpload(t, "/mcp", bobToken, 600_000)
		equal(t, "another caller's is refused", len(status) > 0, false)
		_, status = r.beginUpload(t, "/mcp", cfg.Auth.Tokens["carol"], 600_000)
		equal(t, "a third in all", receive(t, status), http.StatusTooManyRequests)
		equal(t, "a small call meanwhile", r.dial(t, dialing{token: aliceToken}).call("s__echo", `{"text":"hi"}`).text(), "hi")
		first.Close()
		second.Close()
		r.awaitMetric(t, nothingHeld)
	})
}

func TestABodyOfUnknownLengthKeepsToTheLimits(t *testing.T) {
	r := serveRuntime(t, gateway.Config{Settings: small}, inMemory(t, "s"))
	c := r.connect(t, dialing{})
	for size, want := range map[int]int{10: http.StatusOK, 500_000: http.StatusOK, 600_000: http.StatusRequestEntityTooLarge} {
		req := c.request(t.Context(), http.MethodPost, c.body("1", "tools/call", calling("s__echo", `{"text":"`+strings.Repeat("x", size)+`"}`)))
		req.ContentLength = -1
		resp, err := r.http.Do(req)
		must(t, err)
		bodyOf(t, resp)
		equal(t, fmt.Sprint("the status for ", size), resp.StatusCode, want)
	}
	r.awaitMetric(t, nothingHeld)
}

func TestAnUnreadResultCountsUntilItsDeadline(t *testing.T) {
	inBubble(t, small, func(t *testing.T, r *rig) {
		alice := r.dial(t, dialing{legacy: true, token: aliceToken})
		idle := r.dial(t, alice.dialing)
		running := alice.start("tools/call", calling("s__sleep", `{"ms":600000}`))
		synctest.Wait()
		echo := alice.body("99", "tools/call", calling("s__echo", `{"text":"`+strings.Repeat("x", 590_000)+`"}`))
		must(t, alice.request(t.Context(), http.MethodPost, echo).Write(r.open(t)))
		synctest.Wait()

		contains(t, "a new call", alice.call("s__echo", "").String(), overCallerBytes)
		equal(t, "another caller's is refused", r.dial(t, dialing{token: bobToken}).call("s__echo", "").Error != nil, false)
		contains(t, "a new session", r.dial(t, dialing{legacy: true, token: aliceToken}).greeting.String(), overCallerBytes)
		equal(t, "an idle session", idle.do("ping", "").String(), "{}")
		running.cancel()
		equal(t, "a call that was cancelled meanwhile", running.wait().String(), cancelled)
		time.Sleep(61 * time.Second)
		equal(t, "a call after the deadline", alice.call("s__echo", `{"text":"hi"}`).text(), "hi")
	})
}

func TestUnreadResultsOnStdioCount(t *testing.T) {
	r := serve(t, gateway.Config{Settings: small}, scripted("s"))
	in, stdin := io.Pipe()
	stdout, out := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- r.ServeStdio(t.Context(), in, out) }()
	c := r.connect(t, dialing{})
	fmt.Fprintln(stdin, c.body("1", "tools/call", calling("s__big", `{"bytes":1100000}`)))
	eventually(t, "a call is refused", func() bool { return strings.HasPrefix(c.call("s__echo", "").String(), overCallerBytes) })
	stdout.Close()
	equal(t, "the error", errors.Is(receive(t, served), io.ErrClosedPipe), true)
	in.Close()
	r.awaitMetric(t, nothingHeld)
}

func TestTheResultOfAParkedCallCountsUntilItIsFetched(t *testing.T) {
	giveUp := make(chan struct{})
	factory := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.Script{Legacy: true}.SDK()
		mcp.AddTool(server, &mcp.Tool{Name: "impatient"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			ctx, cancel := context.WithCancel(ctx)
			go func() {
				<-giveUp
				cancel()
			}()
			_, _ = req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?", RequestedSchema: json.RawMessage(testserver.Form)})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", small.MaxCallerBytes)}}}, nil, nil
		})
		return server, nil
	}
	r := serveRuntime(t, gateway.Config{Settings: small}, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", factory)))
	c := r.dial(t, dialing{}.answering())
	q := c.ask("s__impatient", "")
	close(giveUp)
	r.awaitMetric(t, "mcpvisor_gateway_questions 0")
	contains(t, "a new call", c.call("s__echo", "").String(), overCallerBytes)
	equal(t, "the result's size", len(q.answer(accepted).text()), small.MaxCallerBytes)
	r.awaitMetric(t, nothingHeld)
}

func TestIdleSessionsCountAndMakeRoom(t *testing.T) {
	r := serveRuntime(t, gateway.Config{Settings: small}, inMemory(t, "s"))
	d := dialing{legacy: true, capabilities: `{"roots":{"x":"` + strings.Repeat("x", 200_000) + `"}}`}
	first, second, third := r.dial(t, d), r.dial(t, d), r.dial(t, d)
	equal(t, "the oldest session", first.do("ping", "").status, http.StatusNotFound)
	for _, c := range []*client{second, third} {
		c.listen(testserver.NoteURI)
		resp, err := r.http.Do(c.request(t.Context(), http.MethodDelete, ""))
		must(t, err)
		equal(t, "the deletion", fmt.Sprint(resp.StatusCode, bodyOf(t, resp)), "204")
	}
	r.awaitMetric(t, nothingHeld)
}

func TestTheLongestWaitingConnectionMakesRoom(t *testing.T) {
	inBubble(t, gateway.Settings{MaxConnections: 3}, func(t *testing.T, r *rig) {
		listener := make(pipes)
		web := gateway.NewHTTPServer(r.Server)
		go func() { _ = web.Serve(listener) }()
		defer web.Close()
		r.http = &http.Client{Transport: &http.Transport{DialContext: listener.dial}}

		busy, _ := r.beginUpload(t, "/mcp", aliceToken, 100)
		older, newer := r.open(t), r.open(t)
		c := r.connect(t, dialing{token: bobToken})
		long := c.start("tools/call", calling("s__sleep", `{"ms":200000}`))
		equal(t, "closed connections", []bool{isClosed(busy), isClosed(older), isClosed(newer)}, []bool{false, true, false})

		r.beginUpload(t, "/nothing", "", 100)
		equal(t, "one more while all are served is closed", isClosed(r.open(t)), true)
		time.Sleep(201 * time.Second)
		equal(t, "a call that outlasts every deadline", long.wait().text(), "slept")
		r.awaitMetric(t, `mcpvisor_gateway_refusals_total{reason="maxConnections"} 3`)
	})
}

func TestASessionGetsTheNoticesFromBeforeItsStreamOpened(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	c := r.dial(t, dialing{legacy: true})
	must(t, r.Reconfigure(gateway.Config{}))
	c.listen()
	c.expect("notifications/tools/list_changed")
	resp, err := r.http.Do(c.request(t.Context(), http.MethodGet, ""))
	must(t, err)
	bodyOf(t, resp)
	equal(t, "a second stream", resp.StatusCode, http.StatusConflict)
}

func TestABatchOnStdioIsAnsweredOnOneLine(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	input := rawRequest("initialize", `{"protocolVersion":"2025-03-26"}`) + "\n" +
		`[` + rawRequest("ping", "{}") + `,1,{"jsonrpc":"2.0","method":"notifications/initialized"},` + rawRequest("nothing", "{}") + "]\n"
	var out strings.Builder
	must(t, r.ServeStdio(context.Background(), strings.NewReader(input), &out))
	_, replies, _ := strings.Cut(out.String(), "\n[")
	equal(t, "the replies", gistOf([]byte("["+replies)), "[1 {} -32600 -32601]")
}

func TestOneCallersUnfinishedBodiesAreLimited(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		var status <-chan int
		for range 1024 {
			_, status = r.beginUpload(t, "/mcp", aliceToken, 100)
		}
		time.Sleep(2 * time.Second)
		equal(t, "the last that fits is refused", len(status) > 0, false)
		_, status = r.beginUpload(t, "/mcp", aliceToken, 100)
		equal(t, "one more", receive(t, status), http.StatusTooManyRequests)
		equal(t, "another caller's call", r.dial(t, dialing{token: bobToken}).call("s__echo", `{"text":"hi"}`).text(), "hi")
	})
}

func TestAClientOnStdioThatDoesNotReadIsNotReadFrom(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		gw, err := gateway.NewServer(t.Context(), spawn(t, supervisor.MCP()), gateway.Config{})
		must(t, err)
		defer gw.Close()
		const lines = 100_000
		in := strings.NewReader(strings.Repeat("no message\n", lines))
		stdout, out := io.Pipe()
		go func() {
			_ = gw.ServeStdio(t.Context(), in, out)
			out.Close()
		}()
		synctest.Wait()
		equal(t, "most input is unread", in.Len() > int(in.Size())/2, true)
		replies, err := io.ReadAll(stdout)
		must(t, err)
		equal(t, "replies once it reads", strings.Count(string(replies), "\n"), lines)
	})
}
