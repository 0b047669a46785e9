package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	testserver.Main()
	goleak.VerifyTestMain(m)
}

// patience bounds each wait of a test. It is long because only a failure waits it out.
const patience = time.Minute

// script returns a script with a journal.
func script(t *testing.T, modes ...testserver.Mode) testserver.Script {
	return testserver.Script{Modes: modes, Journal: filepath.Join(t.TempDir(), "journal")}
}

// inBothEras runs a test for a legacy and a modern server.
func inBothEras(t *testing.T, test func(*testing.T, testserver.Script)) {
	for name, legacy := range map[string]bool{"legacy": true, "modern": false} {
		t.Run(name, func(t *testing.T) {
			s := script(t)
			s.Legacy = legacy
			test(t, s)
		})
	}
}

func httpEntry(t *testing.T, h http.Handler) config.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return config.Server{Name: "s", URL: server.URL}
}

// peer is a session that has listed, and follows its server's changes as a supervisor would.
type peer struct {
	*client.Session
	t         *testing.T
	catalogue *client.Catalogue
	changes   chan *client.Catalogue
}

func connect(t *testing.T, entry config.Server, opts client.Options) *peer {
	t.Helper()
	session, err := client.Connect(t.Context(), entry, opts)
	if err != nil {
		t.Fatalf("Connect: %v", err)
	}
	t.Cleanup(func() { session.Close(commands.ErrClosed) })
	session.Listen(t.Context())
	listing, err := session.List(t.Context(), client.Listing{})
	if err != nil {
		t.Fatalf("List: %v", err)
	}
	read := func(l client.Listing) *client.Catalogue {
		return client.NewCatalogue(entry, session.InitializeResult().ProtocolVersion, l)
	}
	p := &peer{Session: session, t: t, catalogue: read(listing), changes: make(chan *client.Catalogue, 16)}
	go session.Follow(t.Context(), listing, func(l client.Listing) { p.changes <- read(l) })
	return p
}

// call runs one of the scripted server's tools.
func (p *peer) call(ctx context.Context, tool, arguments string, opts ...commands.CallOption) (*commands.Result, error) {
	var options commands.CallOptions
	for _, opt := range opts {
		opt(&options)
	}
	raw, err := p.Do(&client.Call{Context: ctx, Tool: p.catalogue.Tool("s__" + tool), Arguments: json.RawMessage(arguments), Options: &options})
	return commands.NewResult(raw), err
}

// mustCall returns the text of a call that has to succeed.
func (p *peer) mustCall(tool, arguments string, opts ...commands.CallOption) string {
	p.t.Helper()
	res, err := p.call(p.t.Context(), tool, arguments, opts...)
	if err != nil {
		p.t.Fatalf("%s: %v", tool, err)
	}
	return res.Text()
}

// rawResult returns the arguments that make the tool "raw" answer with result.
func rawResult(result string) string { return fmt.Sprintf(`{"text":%q}`, result) }

// wantNewTool waits for a listing that has the tool.
func (p *peer) wantNewTool(name string) {
	p.t.Helper()
	select {
	case catalogue := <-p.changes:
		if catalogue.Tool("s__"+name) == nil {
			p.t.Fatalf("the new listing lacks %q", name)
		}
	case <-time.After(patience):
		p.t.Fatal("there was no new listing")
	}
}

// eventually polls for something that happens in the server.
func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
