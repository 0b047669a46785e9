package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestListingIsReadAgainWhenItsTimeIsUp(t *testing.T) {
	announcing := script(t)
	announcing.TTL = time.Second
	for name, s := range map[string]testserver.Script{"ttlMs": announcing, "no ttlMs and no announcements": script(t, testserver.AnnouncesNothing)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := connect(t, testserver.Entry("s", s), client.Options{})
			time.Sleep(500 * time.Millisecond) // past the listing that follows the subscription
			p.mustCall("change", `{"text":"new"}`)
			p.wantNewTool("new")
		})
	}
}

func TestSubscriptionThatTheServerCancelsIsOpenedAgain(t *testing.T) {
	s := script(t, testserver.CancelsListen)
	connect(t, testserver.Entry("s", s), client.Options{})
	eventually(t, "there is a second subscription", func() bool { return len(s.Noted("subscriptions/listen")) == 2 })
}

func TestUnknownToolAnswerCausesANewListing(t *testing.T) {
	for name, c := range map[string]struct{ tool, arguments string }{
		"an error":                     {"refuse", `{"code":-32602,"text":"no such thing"}`},
		"the TypeScript SDK's wording": {"raw", rawResult(`{"content":[{"type":"text","text":"MCP error -32602: Tool old not found"}],"isError":true}`)},
		"the Python SDK's wording":     {"raw", rawResult(`{"content":[{"type":"text","text":"Unknown tool: old"}],"isError":true}`)},
	} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, testserver.Entry("s", testserver.Script{Legacy: true}), client.Options{})
			p.mustCall("change", `{"text":"new"}`)
			_, _ = p.call(t.Context(), c.tool, c.arguments)
			p.wantNewTool("new")
		})
	}
}

func TestLastPageCountsTowardsTheLimit(t *testing.T) {
	s := script(t, testserver.Pages)
	s.Tools = []string{`{"name":"last","description":"` + strings.Repeat("x", 3500) + `"}`}
	entry := testserver.Entry("s", s)
	entry.Limits.MessageBytes = 4096 // more than all other pages, and more than the last
	session, err := client.Connect(t.Context(), entry, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close(commands.ErrClosed)
	if _, err := session.List(t.Context(), client.Listing{}); !errors.Is(err, commands.ErrTooLarge) {
		t.Errorf("List gave %v", err)
	}
}
