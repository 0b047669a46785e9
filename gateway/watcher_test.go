package gateway

import (
	"context"
	"reflect"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestAListenerCatchesUpWithMissedEvents(t *testing.T) {
	rt, err := supervisor.MCP().Spawn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close()
	s, err := NewServer(t.Context(), rt, Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	account := s.accounts.Open(s.local.ID)
	notices := serve.NewNotices(account)
	client := serve.Client{Caller: s.local, Account: account}
	r := &request{Request: &serve.Request{Client: client}, view: s.views.of(ownerOf(client))}
	l := s.listeners.add(r, func() *access.Caller { return s.local }, notices, allLists)
	_, _ = l.addSubscription("test://loud", resourceAt{"loud", "test://loud"})
	_, _ = l.addSubscription("test://calm", resourceAt{"calm", "test://calm"})

	l.watcher.onEvent(commands.Event{Kind: commands.Notification, Server: "loud", Missed: 1})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var got []serve.Notice
	notices.Deliver(ended, func(n serve.Notice) error {
		got = append(got, n)
		return nil
	})
	want := []serve.Notice{{Method: wire.PromptsChanged}, {Method: wire.ResourcesChanged}, {Method: wire.ResourceUpdated, URI: "test://loud"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the notices are %v, want %v", got, want)
	}
}
