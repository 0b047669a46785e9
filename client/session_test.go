package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/transport"
)

func TestPromptsResourcesAndSubscriptions(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		updated := make(chan string, 16)
		p := connect(t, onSDK(s), client.Options{LogLevel: "info", Notify: func(method string, _ json.RawMessage) { updated <- method }})
		ctx := t.Context()
		prompts, err1 := p.Prompts(ctx)
		resources, err2 := p.Resources(ctx)
		templates, err3 := p.ResourceTemplates(ctx)
		prompt, err4 := p.GetPrompt(ctx, testserver.PromptName, map[string]string{"name": "you"}, nil)
		resource, err5 := p.ReadResource(ctx, testserver.NoteURI, nil)
		completion, err6 := p.Complete(ctx, commands.Partial{Prompt: testserver.PromptName, Argument: "name", Value: "y"})
		if err := errors.Join(err1, err2, err3, err4, err5, err6, p.Subscribe(ctx, testserver.NoteURI)); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(prompts[0].Name, resources[0].URI, templates[0].URITemplate, completion.Values, p.catalogue.Prompt("s__greet").OriginalName)
		if got != "s__greet test://note test://items/{id} [greet:y] greet\n" {
			t.Errorf("got %s", got)
		}
		if !bytes.Contains(prompt.Raw, []byte("Hello, you")) || !bytes.Contains(resource.Raw, []byte("content of")) {
			t.Errorf("got %s and %s", prompt.Raw, resource.Raw)
		}
		p.mustCall("touch", "{}")
		if method := <-updated; method != "notifications/resources/updated" {
			t.Errorf("the host was told %s", method)
		}
		if err := p.Unsubscribe(ctx, testserver.NoteURI); err != nil {
			t.Error(err)
		}
	})
}

func TestQuestionGoesOnlyToTheCallerWhoCausedIt(t *testing.T) {
	for other, want := range map[string]string{"me": "decline", "someone else": "cancel"} {
		s := script(t)
		s.Legacy = true
		p := connect(t, testserver.Entry("s", s), client.Options{})
		p.startWrite(s, commands.AsCaller(other))
		if got := p.mustCall("ask", "{}", commands.AsCaller("me"), commands.OnElicitation(decline)); !strings.Contains(got, want) {
			t.Errorf("beside a call of %s, the answer is %s", other, got)
		}
	}
}

func TestCancelledCallIsCancelledAtTheServerAndStillHidesQuestions(t *testing.T) {
	s := script(t)
	s.Legacy = true
	p := connect(t, testserver.Entry("s", s), client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		eventually(t, "the tool runs", func() bool { return len(s.Noted("write k")) == 1 })
	}()
	if _, err := p.call(ctx, "write", `{"key":"k","ms":60000}`); !errors.Is(err, commands.ErrOutcomeUnknown) {
		t.Errorf("the call gave %v", err)
	}
	eventually(t, "the server is told", func() bool { return len(s.Noted("notifications/cancelled")) == 1 })
	if got := p.mustCall("ask", "{}", commands.OnElicitation(decline)); !strings.Contains(got, "cancel") {
		t.Errorf("the answer is %s", got)
	}
}

func TestCallIsNotSentOnlyIfTheProcessNeverReadIt(t *testing.T) {
	s := script(t, testserver.SingleThreaded)
	p := connect(t, testserver.Entry("s", s), client.Options{})
	read := p.startWrite(s)
	unread := make(chan error, 1)
	p.Start(&client.Call{Context: t.Context(), Tool: p.catalogue.Tool("s__echo"), Done: func(_ json.RawMessage, err error) { unread <- err }})
	process, _ := os.FindProcess(p.PID())
	if err := process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := <-read; !errors.Is(err, commands.ErrOutcomeUnknown) {
		t.Errorf("the call that ran gave %v", err)
	}
	if err := <-unread; !errors.Is(err, commands.ErrNotSent) {
		t.Errorf("the call behind it gave %v", err)
	}
}

func TestTimeLimits(t *testing.T) {
	slowly := commands.OnElicitation(func(e *commands.Elicitation) {
		time.Sleep(30 * time.Second)
		e.Decline()
	})
	for _, c := range []struct{ tool, arguments, want string }{
		{"sleep", `{"ms":11000}`, "after 10s without progress"},
		{"progress", `{"steps":5,"ms":9000}`, "<nil>"},
		{"progress", `{"steps":9,"ms":9000}`, "after 1m0s in all"},
		{"ask", "{}", "<nil>"},
	} {
		bubble.Test(t, func(t *testing.T) {
			entry := config.Server{Name: "s", Transport: config.InMemory, Timeouts: config.Timeouts{Call: 10 * time.Second, Total: time.Minute}}
			p := connect(t, entry, client.Options{Elicit: decline, Options: transport.Options{Factory: testserver.Factory}})
			if _, err := p.call(t.Context(), c.tool, c.arguments, slowly); !strings.HasSuffix(fmt.Sprint(err), c.want) {
				t.Errorf("%s %s gave %v", c.tool, c.arguments, err)
			}
			p.Drain(t.Context())
		})
	}
}

func TestServerIsHungOnlyIfItAnswersNoProbe(t *testing.T) {
	for ignored, want := range map[string]error{"": nil, "ping": nil, "ping tools/list": client.ErrHung} {
		bubble.Test(t, func(t *testing.T) {
			var listed atomic.Bool
			conn := &stagedConn{onWrite: func(r *jsonrpc.Request) error {
				if listed.Load() && strings.Contains(ignored, r.Method) {
					return errors.New("dropped")
				}
				return nil
			}}
			p := conn.connect(t, config.Server{}, client.Options{})
			listed.Store(true)
			time.Sleep(5 * time.Minute)
			if !errors.Is(p.Err(), want) {
				t.Errorf("with %q ignored, the session has %v", ignored, p.Err())
			}
		})
	}
}

func TestProgressComesInOrderAndBeforeTheReply(t *testing.T) {
	p := connect(t, testserver.Entry("s", script(t)), client.Options{})
	var seen []float64
	p.mustCall("progress", `{"steps":4}`, commands.OnProgress(func(progress commands.Progress) {
		time.Sleep(5 * time.Millisecond)
		seen = append(seen, progress.Done)
	}))
	if fmt.Sprint(seen) != "[1 2 3 4]" {
		t.Errorf("saw %v", seen)
	}
}

func TestConnectFindsTheWayThatWorks(t *testing.T) {
	for name, entry := range map[string]config.Server{
		"exits on server/discover": testserver.Entry("s", testserver.Script{Legacy: true, Modes: []testserver.Mode{testserver.ExitsOnProbe}}),
		"speaks only SSE":          httpEntry(t, &testserver.HTTP{SSE: true, Script: testserver.Script{Legacy: true}}),
	} {
		if got := connect(t, entry, client.Options{}).mustCall("echo", `{"text":"hi"}`); got != "hi" {
			t.Errorf("a server that %s gave %q", name, got)
		}
	}
}

func TestCallThatEndsBetweenRoundsMayHaveRun(t *testing.T) {
	p := connect(t, testserver.Entry("s", script(t)), client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := p.call(ctx, "ask", "{}", commands.OnElicitation(func(*commands.Elicitation) { cancel() }))
	if !errors.Is(err, commands.ErrOutcomeUnknown) || errors.Is(err, commands.ErrNotSent) {
		t.Errorf("the call gave %v", err)
	}
}
