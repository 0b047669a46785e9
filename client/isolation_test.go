package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/transport"
)

func decline(e *commands.Elicitation) { e.Decline() }

// onSDK returns the entry of a go-sdk server in a child process.
func onSDK(s testserver.Script) config.Server {
	s.Modes = append(s.Modes, testserver.OnSDK)
	return testserver.Entry("s", s)
}

func TestSubscriptionsLeaveRoomForQuestionsAndCancellations(t *testing.T) {
	s := script(t, testserver.WithholdsListen)
	p := connect(t, testserver.Entry("s", s), client.Options{Elicit: decline})
	const limit = 4096
	ctx, cancel := context.WithCancel(t.Context())
	refused := make(chan error, limit)
	for i := range limit { // one more than fit beside the subscription to list changes
		go func() { refused <- p.Subscribe(ctx, fmt.Sprint("test://", i)) }()
	}
	if err := <-refused; !errors.Is(err, commands.ErrBusy) || !errors.Is(err, commands.ErrNotSent) {
		t.Fatalf("the subscription over the limit gave %v", err)
	}
	eventually(t, "all are open", func() bool { return len(s.Noted("subscriptions/listen")) == limit })
	if got := p.mustCall("ask", "{}"); !strings.Contains(got, "decline") {
		t.Errorf("the question gave %q", got)
	}
	cancel()
	eventually(t, "all are cancelled", func() bool { return len(s.Noted("notifications/cancelled")) == limit-1 })
}

func TestPanicInTheHostsCodeCostsAtMostItsCall(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		type explode struct{}
		opts := client.Options{
			Elicit: func(*commands.Elicitation) { panic("staged") },
			Sample: func(context.Context, json.RawMessage) (json.RawMessage, error) { panic("staged") },
			Roots:  func() []*mcp.Root { panic("staged") },
			Mask:   func(string) string { panic("staged") },
			Meta: func(ctx context.Context) []byte {
				if ctx.Value(explode{}) != nil {
					panic("staged")
				}
				return nil
			},
		}
		opts.Stderr = func(string) { panic("staged") }
		p := connect(t, testserver.Entry("s", s), opts)
		for _, method := range []string{"roots/list", "sampling/createMessage", "elicitation/create"} {
			res, err := p.call(t.Context(), "request", fmt.Sprintf(`{"method":%q}`, method))
			if told := fmt.Sprint(res.Text(), err); !strings.Contains(told, "could not answer") && !strings.Contains(told, "cancel") {
				t.Errorf("%s gave %s", method, told)
			}
		}
		if _, err := p.call(t.Context(), "refuse", `{"code":1,"text":"secret"}`); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("an error that could not be masked is %v", err)
		}
		if _, err := p.call(context.WithValue(t.Context(), explode{}, true), "echo", "{}"); !errors.Is(err, commands.ErrNotSent) {
			t.Errorf("a panic in the _meta hook gave %v", err)
		}
		done := make(chan struct{})
		p.Start(&client.Call{Context: t.Context(), Tool: p.catalogue.Tool("s__echo"), Done: func(json.RawMessage, error) {
			close(done)
			panic("staged")
		}})
		<-done
		p.mustCall("stderr", `{"text":"a line"}`)
		p.mustCall("progress", `{"steps":2}`, commands.OnProgress(func(commands.Progress) { panic("staged") }))
	})
}

// stagedConn is a host's transport to a go-sdk server, with hooks that can fail or panic.
type stagedConn struct {
	mcp.Connection
	onRead  func(jsonrpc.Message)
	onWrite func(*jsonrpc.Request) error
}

func (c *stagedConn) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	near, far := mcp.NewInMemoryTransports()
	if _, err := (testserver.Script{Legacy: true}).SDK().Connect(ctx, far, nil); err != nil {
		return nil, err
	}
	c.Connection, err = near.Connect(ctx)
	return c, err
}

func (c *stagedConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	m, err := c.Connection.Read(ctx)
	if c.onRead != nil {
		c.onRead(m)
	}
	return m, err
}

func (c *stagedConn) Write(ctx context.Context, m jsonrpc.Message) error {
	if r, ok := m.(*jsonrpc.Request); ok && c.onWrite != nil {
		if err := c.onWrite(r); err != nil {
			return err
		}
	}
	return c.Connection.Write(ctx, m)
}

func (c *stagedConn) connect(t *testing.T, entry config.Server, opts client.Options) *peer {
	entry.Name, entry.Transport = "s", config.InMemory
	opts.Transport = func(context.Context, config.Server) (mcp.Transport, error) { return c, nil }
	return connect(t, entry, opts)
}

func TestPanicInAHostsTransportAnswersEveryCall(t *testing.T) {
	conn := &stagedConn{
		onWrite: func(r *jsonrpc.Request) error {
			if bytes.Contains(r.Params, []byte("in Write")) {
				panic("staged")
			}
			return nil
		},
		onRead: func(m jsonrpc.Message) {
			if reply, ok := m.(*jsonrpc.Response); ok && bytes.Contains(reply.Result, []byte("in Read")) {
				panic("staged")
			}
		},
	}
	p := conn.connect(t, config.Server{}, client.Options{})
	if _, err := p.call(t.Context(), "echo", `{"text":"in Write"}`); !errors.Is(err, commands.ErrOutcomeUnknown) || p.Err() != nil {
		t.Errorf("a panic in Write gave %v, and the session has %v", err, p.Err())
	}
	if _, err := p.call(t.Context(), "echo", `{"text":"in Read"}`); !errors.Is(err, commands.ErrOutcomeUnknown) {
		t.Errorf("a panic in Read gave %v", err)
	}
	if _, err := p.call(t.Context(), "echo", "{}"); !errors.Is(err, commands.ErrNotSent) || !errors.Is(err, commands.ErrUnavailable) {
		t.Errorf("the next call gave %v", err)
	}
}

func TestPanicInTheSessionEndsItAndAnswersEveryCall(t *testing.T) {
	onWarning := zap.Hooks(func(e zapcore.Entry) error {
		if e.Level == zap.WarnLevel {
			panic("staged")
		}
		return nil
	})
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), zap.WarnLevel), onWarning)
	s := script(t)
	p := connect(t, testserver.Entry("s", s), client.Options{Options: transport.Options{Logger: log}})
	inFlight := p.startWrite(s)
	// The server's line is an error for no request, which is logged as a warning.
	p.mustCall("raw", rawResult(`{}}{"jsonrpc":"2.0","id":null,"error":{"code":1}`))
	if err := <-inFlight; !errors.Is(err, commands.ErrOutcomeUnknown) || !strings.Contains(fmt.Sprint(p.Err()), "staged") {
		t.Errorf("the call gave %v, and the session has %v", err, p.Err())
	}
}

func TestCallThatMayHaveRunIsNeverCalledNotSent(t *testing.T) {
	others := fmt.Errorf("something else was %w: %w", commands.ErrNotSent, commands.ErrUnavailable)
	want := func(t *testing.T, err error) {
		t.Helper()
		if !errors.Is(err, commands.ErrOutcomeUnknown) || errors.Is(err, commands.ErrNotSent) {
			t.Errorf("the call gave %v", err)
		}
	}
	t.Run("the cause of closing", func(t *testing.T) {
		s := script(t)
		p := connect(t, testserver.Entry("s", s), client.Options{})
		outcome := p.startWrite(s)
		p.Abort(others)
		want(t, <-outcome)
	})
	t.Run("the error of a host's transport", func(t *testing.T) {
		conn := &stagedConn{onWrite: func(r *jsonrpc.Request) error {
			if r.Method == "tools/call" {
				return others
			}
			return nil
		}}
		_, err := conn.connect(t, config.Server{}, client.Options{}).call(t.Context(), "echo", "{}")
		want(t, err)
	})
}

// startWrite returns once the server is running a call that lasts a minute.
func (p *peer) startWrite(s testserver.Script, opts ...commands.CallOption) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := p.call(p.t.Context(), "write", `{"key":"long","ms":60000}`, opts...)
		outcome <- err
	}()
	eventually(p.t, "the tool runs", func() bool { return len(s.Noted("write long")) == 1 })
	return outcome
}
