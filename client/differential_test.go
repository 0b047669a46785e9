package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// callBoth calls a tool through our client and go-sdk's, and returns what each makes of it.
func callBoth(t *testing.T, h http.Handler, tool, arguments string) (ours, theirs string) {
	// A client that ignores a reply waits for another.
	const giveUp = 2 * time.Second
	entry := httpEntry(t, h)
	p := connect(t, entry, client.Options{Elicit: decline})
	ctx, cancel := context.WithTimeout(t.Context(), giveUp)
	defer cancel()
	res, err := p.call(ctx, tool, arguments)
	ours = "result " + res.Text()
	if own, ok := errors.AsType[*commands.ServerError](err); ok {
		ours = fmt.Sprint("error ", own.Code)
	} else if err != nil {
		ours = "failure"
	}

	sdk := mcp.NewClient(&mcp.Implementation{Name: "oracle"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	})
	session, err := sdk.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: entry.URL, MaxRetries: -1}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	ctx, cancel = context.WithTimeout(t.Context(), giveUp)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": 1}, Name: tool, Arguments: json.RawMessage(arguments)})
	if own, ok := errors.AsType[*jsonrpc.Error](err); ok && own.Code == stagedCode {
		return ours, fmt.Sprint("error ", own.Code)
	} else if err != nil {
		return ours, "failure"
	}
	theirs = "result "
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			theirs += text.Text
		}
	}
	return ours, theirs
}

const stagedCode = -7

func TestAgreesWithGoSDKOnValidTraffic(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		for tool, arguments := range map[string]string{
			"echo": `{"text":"<é\n\u2028>"}`, "progress": `{"steps":3}`, "ask": "{}", "fail": "{}", "refuse": `{"code":-7}`, "big": `{"bytes":300000}`,
		} {
			if ours, theirs := callBoth(t, &testserver.HTTP{Script: s}, tool, arguments); ours != theirs || ours == "failure" {
				t.Errorf("%s: we have %.80q, and go-sdk %.80q", tool, ours, theirs)
			}
		}
	})
}

func TestAgreesWithGoSDKOnOddResponses(t *testing.T) {
	const (
		result  = `"result":{"content":[{"type":"text","text":"ok"}]}`
		reply   = `{"jsonrpc":"2.0","id":ID,` + result + `}`
		refusal = `{"jsonrpc":"2.0","id":ID,"error":{"code":-7,"message":"no"}}`
		ok      = "result ok"
		plain   = "application/json"
		events  = "text/event-stream"
		// The reason for most differences.
		oneMeaning = "the reply has one meaning, and the tool has run: to refuse it would lose its result"
	)
	for name, c := range map[string]struct {
		status            int
		contentType, body string
		want              string
		// differs says why go-sdk is not followed.
		differs string
	}{
		"JSON":                       {200, plain, reply, ok, ""},
		"a charset":                  {200, plain + "; charset=utf-8", reply, ok, ""},
		"an event":                   {200, events, ": hello\r\ndata: " + reply + "\r\n\r\n", ok, ""},
		"an event on two lines":      {200, events, "data: {\ndata: " + reply[1:] + "\n\n", ok, ""},
		"an event of another name":   {200, events, "event: other\ndata: " + refusal + "\n\ndata: " + reply + "\n\n", ok, ""},
		"an unknown member":          {200, plain, `{"x":1,` + reply[1:], ok, ""},
		"an error":                   {200, plain, refusal, "error -7", ""},
		"an error with status 400":   {400, plain, refusal, "error -7", ""},
		"a result and an error":      {200, plain, `{` + result + `,` + refusal[1:], "error -7", ""},
		"no body":                    {200, plain, "", "failure", ""},
		"a page":                     {200, "text/html", "<html>", "failure", ""},
		"a cut reply":                {200, plain, reply[:40], "failure", ""},
		"a stream without the reply": {200, events, ": bye\n\n", "failure", ""},
		"another request's id":       {200, plain, strings.Replace(reply, "ID", "77", 1), "failure", ""},
		"status 500":                 {500, "text/plain", "oops", "failure", ""},
		"the wrong content type":     {200, "text/plain", reply, ok, oneMeaning},
		"no jsonrpc member":          {200, plain, `{"id":ID,` + result + `}`, ok, oneMeaning},
		"another jsonrpc version":    {200, plain, strings.Replace(reply, "2.0", "1.0", 1), ok, oneMeaning},
		"the id as a string":         {200, plain, strings.Replace(reply, "ID", `"ID"`, 1), ok, oneMeaning},
		"a batch of one":             {200, plain, "[" + reply + "]", ok, oneMeaning},
		"noise before the reply":     {200, events, "data: hello\n\ndata: " + reply + "\n\n", ok, oneMeaning},
		"a byte order mark":          {200, events, "\uFEFFdata: " + reply + "\n\n", ok, "the standard for event streams allows one"},
		"an error with a null id":    {200, plain, strings.Replace(refusal, "ID", "null", 1), "error -7", "a response can only be about its own request"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sound := &testserver.HTTP{Script: testserver.Script{Legacy: true}}
			ours, theirs := callBoth(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				m, _ := wire.Parse(body)
				if m.Method != wire.CallTool {
					sound.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(c.status)
				fmt.Fprint(w, strings.ReplaceAll(c.body, "ID", string(m.ID)))
			}), "echo", "{}")
			if ours != c.want || (ours == theirs) != (c.differs == "") {
				t.Errorf("we have %q and go-sdk %q, want %q; the known difference is %q", ours, theirs, c.want, c.differs)
			}
		})
	}
}
