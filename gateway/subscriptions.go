package gateway

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// subscriptions answers the requests by which a client says what it wants to be told of.
type subscriptions struct {
	protocol  *serve.Server
	listeners *listeners
	resources *resources
	relay     *relay
}

func (s *subscriptions) subscribe(ctx context.Context, r *request) (serve.Result, error) {
	l := s.listeners.of(r.Session)
	if l == nil {
		return nil, context.Canceled
	}
	return r.emptyResult(), s.add(ctx, r, l, r.Params.URI)
}

func (s *subscriptions) unsubscribe(_ context.Context, r *request) (serve.Result, error) {
	if l := s.listeners.of(r.Session); l != nil {
		s.listeners.unsubscribe(l, r.Params.URI)
	}
	return r.emptyResult(), nil
}

func (s *subscriptions) add(ctx context.Context, r *request, l *listener, uri string) error {
	at, err := s.resources.find(ctx, r, uri)
	if err != nil {
		return err
	}
	s.relay.noteTarget(r, at.server)
	return s.listeners.subscribe(ctx, l, uri, at)
}

// listenParams are the params of subscriptions/listen, and of its acknowledgement.
type listenParams struct {
	Notifications *mcp.NotificationSubscriptions `json:"notifications"`
}

// listen serves a modern client's subscriptions, until it or the gateway ends them.
func (s *subscriptions) listen(ctx context.Context, r *request) (serve.Result, error) {
	var params listenParams
	if jsonx.Unmarshal(r.Params.Raw, &params) != nil || params.Notifications == nil {
		return nil, serve.InvalidParams(`"notifications" must say what to listen for`)
	}
	if err := s.protocol.TakeSessionSlot(r.Client); err != nil {
		return nil, err
	}
	defer r.Account.Give(access.Sessions)
	ctx, cancel := s.protocol.StreamContext(ctx, r.Caller)
	defer cancel()

	notices := serve.NewNotices(r.Account)
	defer notices.Close()
	l := s.listeners.add(r, func() *access.Caller { return r.Caller }, notices, wantedLists(params.Notifications))
	defer s.listeners.remove(l)
	l.watcher.holdUntil(ctx)
	r.view.KeepAlive(ctx)

	uris := params.Notifications.ResourceSubscriptions
	var agreed []string // the acknowledgement leaves out the others
	for _, uri := range uris[:min(len(uris), maxSubscriptions)] {
		if s.add(ctx, r, l, uri) == nil {
			agreed = append(agreed, uri)
		}
	}
	params.Notifications.ResourceSubscriptions = agreed
	r.resources, r.catalogue, r.profile = nil, nil, nil // a stream can last for days, and must not hold on to these

	// Each message of the stream names the request that it belongs to.
	metaMember := `"_meta":` + string(serve.Encode(map[string]json.RawMessage{wire.MetaSubscriptionID: r.ID}))
	notify := func(method string, params json.RawMessage) error {
		return r.Notify(method, prepend(metaMember, params).Join())
	}
	if notify(wire.ListenAcknowledged, serve.Encode(params)) == nil {
		notices.Deliver(ctx, func(n serve.Notice) error { return notify(n.Method, serve.Encode(n)) })
	}
	return serve.Result{[]byte("{" + wire.CompleteMember + "," + metaMember + "}")}, nil
}

func wantedLists(wanted *mcp.NotificationSubscriptions) (lists []string) {
	if wanted.ToolsListChanged {
		lists = append(lists, wire.ToolsChanged)
	}
	if wanted.PromptsListChanged {
		lists = append(lists, wire.PromptsChanged)
	}
	if wanted.ResourcesListChanged {
		lists = append(lists, wire.ResourcesChanged)
	}
	return lists
}
