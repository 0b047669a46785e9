package connect

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

// The cases here need a daemon that ends at an exact point. The others are the CLI's, with real processes.

// end is one end of a connection, as the test plays it.
type end struct {
	net.Conn
	lines *bufio.Scanner
}

func newEnd(conn net.Conn) end { return end{conn, bufio.NewScanner(conn)} }

func (e end) send(line string) { fmt.Fprintln(e, line) }

func (e end) expect(t *testing.T, part string) {
	t.Helper()
	if !e.lines.Scan() || !strings.Contains(e.lines.Text(), part) {
		t.Fatalf("got %q, want %q in it", e.lines.Text(), part)
	}
}

type pipeLink struct{ net.Conn }

func (l pipeLink) CloseWrite() error { return l.Close() }

// relayed returns an editor, and the daemons that its relay connects to. After count of them, no more can start.
func relayed(t *testing.T, count int) (editor end, daemons chan end) {
	ours, theirs := net.Pipe()
	daemons = make(chan end, count)
	dial := func(context.Context, control.Editor) (Link, error) {
		if count--; count < 0 {
			return nil, errors.New("no daemon can start")
		}
		link, daemon := net.Pipe()
		daemons <- newEnd(daemon)
		return pipeLink{link}, nil
	}
	go func() { _ = Run(t.Context(), theirs, theirs, dial) }()
	t.Cleanup(func() { ours.Close() })
	return newEnd(ours), daemons
}

const (
	call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a__write"}}`
	list = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
)

func TestACallThatNoDaemonGotGoesToTheNext(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		editor, daemons := relayed(t, 3)
		editor.send(call)
		(<-daemons).Close()
		second := <-daemons
		second.expect(t, "a__write")
		second.Close()
		editor.expect(t, "may or may not have run")
	})
}

func TestHalfAReplyIsNotPassedOnAndAListIsAskedAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		editor, daemons := relayed(t, 2)
		editor.send(list)
		first := <-daemons
		first.expect(t, "tools/list")
		_, _ = io.WriteString(first, `{"jsonrpc":"2.0","id":2,"result":{"to`)
		first.Close()
		second := <-daemons
		second.expect(t, "tools/list")
		second.send(`{"jsonrpc":"2.0","id":2,"result":{"tools":[]}}`)
		editor.expect(t, `{"tools":[]}`)
	})
}

func TestADaemonThatKeepsEndingIsNotStartedWithoutEnd(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		editor, daemons := relayed(t, 10)
		editor.send(list)
		for range maxBriefLives {
			(<-daemons).Close()
		}
		editor.expect(t, "the request did not run")
		editor.send(call)
		(<-daemons).expect(t, "a__write")
	})
}

func TestAnEditorKeepsItsConnectionWhenNoDaemonCanStart(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		editor, daemons := relayed(t, 1)
		editor.send(list)
		(<-daemons).Close()
		editor.expect(t, "no daemon can start")
		editor.send(call)
		editor.expect(t, "did not run: no daemon can start")
	})
}
