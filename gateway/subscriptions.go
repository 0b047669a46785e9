package gateway

import (
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// unsubscribeWait bounds the undoing of a listener's subscriptions.
const unsubscribeWait = 2 * time.Second

func (s *Server) subscribe(ctx context.Context, x *exchange) (frame, error) {
	return x.own(), s.addSubscription(ctx, x, x.session.listener, x.params.URI)
}

func (s *Server) unsubscribe(_ context.Context, x *exchange) (frame, error) {
	l, uri := x.session.listener, x.params.URI
	l.mu.Lock()
	server, subscribed := l.subscribed[uri]
	delete(l.subscribed, uri)
	l.mu.Unlock()
	if subscribed {
		s.undo(map[string]string{uri: server})
	}
	return x.own(), nil
}

// addSubscription holds one of the runtime's subscriptions for l, however often l asks.
func (s *Server) addSubscription(ctx context.Context, x *exchange, l *listener, uri string) error {
	owners, err := s.owners(ctx, x, uri)
	if err != nil {
		return err
	}
	s.use(x, owners[0])
	if err := s.rt.Subscribe(ctx, owners[0], uri); err != nil {
		return err
	}
	l.mu.Lock()
	_, repeated := l.subscribed[uri]
	if !repeated && len(l.subscribed) >= maxSubscriptions {
		err = overLimit("subscriptions", "you follow too many resources: the limit is %d", maxSubscriptions)
	}
	keep := err == nil && !repeated && l.subscribed != nil
	if keep {
		l.subscribed[uri] = owners[0]
	}
	l.mu.Unlock()
	if !keep {
		s.undo(map[string]string{uri: owners[0]})
	}
	return err
}

func (s *Server) dismiss(l *listener) {
	s.listeners.take(l)
	l.mu.Lock()
	subscribed := l.subscribed
	l.subscribed = nil
	l.mu.Unlock()
	s.undo(subscribed)
}

func (s *Server) undo(subscribed map[string]string) {
	ctx, cancel := context.WithTimeout(context.Background(), unsubscribeWait)
	defer cancel()
	for uri, server := range subscribed {
		if err := s.rt.Unsubscribe(ctx, server, uri); err != nil {
			s.log.Debug("a subscription could not be undone", zap.String("server", server), zap.Error(err))
		}
	}
}

// listen serves a modern client's subscriptions, until it or the gateway ends them.
func (s *Server) listen(ctx context.Context, x *exchange) (frame, error) {
	var stream struct {
		Meta          map[string]json.RawMessage     `json:"_meta"`
		Notifications *mcp.NotificationSubscriptions `json:"notifications"`
	}
	if jsonx.Unmarshal(x.Params, &stream) != nil || stream.Notifications == nil {
		return nil, invalidParams(`"notifications" must say what to listen for`)
	}
	if err := s.takePlace(x); err != nil {
		return nil, err
	}
	defer s.ledger.give(x.caller.id, sessions)
	ctx, cancel := x.caller.whileValid(ctx)
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()

	l, agreed := newListener(x.caller), stream.Notifications
	for method, wanted := range map[string]bool{
		toolsChanged.method: agreed.ToolsListChanged, promptsChanged.method: agreed.PromptsListChanged, resourcesChanged.method: agreed.ResourcesListChanged,
	} {
		if wanted {
			l.wanted = append(l.wanted, method)
		}
	}
	s.listeners.add(l, l)
	asked := agreed.ResourceSubscriptions
	agreed.ResourceSubscriptions = nil
	for _, uri := range asked[:min(len(asked), maxSubscriptions)] {
		if s.addSubscription(ctx, x, l, uri) == nil { // the acknowledgement leaves out the others
			agreed.ResourceSubscriptions = append(agreed.ResourceSubscriptions, uri)
		}
	}

	stream.Meta = map[string]json.RawMessage{mcp.MetaKeySubscriptionID: x.ID}
	if x.notify("notifications/subscriptions/acknowledged", stream) != nil {
		cancel()
	}
	s.deliver(ctx, l, func(n notice) error {
		n.Meta = mcp.Meta{mcp.MetaKeySubscriptionID: x.ID}
		return x.notify(n.method, n)
	})
	return frame{[]byte(`{` + completeMember + `,"_meta":`), encode(stream.Meta), closeBrace}, nil
}
