package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// ackWait is how long the first listing waits for list changes to be
// subscribed to. If that takes longer, the lists are read again.
const ackWait = 50 * time.Millisecond

// Listen asks for what a server sends only on request: a modern one's list
// changes, and a legacy one's log messages. Call it once, before the first List.
func (s *Session) Listen(ctx context.Context) {
	caps := s.InitializeResult().Capabilities
	if !s.core.protocol().modern {
		if caps.Logging != nil && s.core.opts.LogLevel != "" {
			ctx, cancel := context.WithTimeout(ctx, optionalWait)
			defer cancel()
			_, _ = s.Do(&Call{Context: ctx, Method: wire.SetLogLevel, Params: member("level", s.core.opts.LogLevel)})
		}
		return
	}
	filter := mcp.NotificationSubscriptions{
		ToolsListChanged:     caps.Tools != nil && caps.Tools.ListChanged,
		PromptsListChanged:   caps.Prompts != nil && caps.Prompts.ListChanged,
		ResourcesListChanged: caps.Resources != nil && caps.Resources.ListChanged,
	}
	if filter.ToolsListChanged || filter.PromptsListChanged || filter.ResourcesListChanged {
		select {
		case <-s.subscriptions.keepOpen(s.core.life, filter, s.lists.markChanged):
		case <-time.After(ackWait):
		}
	}
}

// Subscribe asks for notifications/resources/updated about a resource.
func (s *Session) Subscribe(ctx context.Context, uri string) error {
	if s.core.protocol().modern {
		return s.subscriptions.add(ctx, uri)
	}
	_, err := s.Do(&Call{Context: ctx, Method: wire.Subscribe, Params: member("uri", uri)})
	return err
}

// Unsubscribe undoes Subscribe.
func (s *Session) Unsubscribe(ctx context.Context, uri string) error {
	if s.core.protocol().modern {
		s.subscriptions.remove(uri)
		return nil
	}
	_, err := s.Do(&Call{Context: ctx, Method: wire.Unsubscribe, Params: member("uri", uri)})
	return err
}

// maxSubscriptions bounds a modern session's subscriptions, each of which has a goroutine and an open request.
const maxSubscriptions = 4096

var errNoSubscriptions = &commands.ServerError{Code: wire.CodeMethodNotFound, Message: "the server does not offer resource subscriptions"}

// subscriptions keeps a modern session's subscriptions/listen requests open.
type subscriptions struct {
	core  *core
	calls *pendingCalls
	open  goroutineLimit

	mu    sync.Mutex
	byURI map[string]context.CancelFunc
}

func (s *subscriptions) add(ctx context.Context, uri string) (err error) {
	life, cancel := context.WithCancel(s.core.life)
	select {
	case err = <-s.keepOpen(life, mcp.NotificationSubscriptions{ResourceSubscriptions: []string{uri}}, func() {}):
	case <-ctx.Done():
		err = callerr.OutcomeUnknown(ctx.Err())
	case <-time.After(s.core.server().Timeouts.Call):
		err = callerr.OutcomeUnknown(commands.ErrTimeout)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.byURI[uri] != nil {
		cancel()
	} else {
		s.byURI[uri] = cancel
	}
	return err
}

func (s *subscriptions) remove(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.byURI[uri]; cancel != nil {
		cancel()
		delete(s.byURI, uri)
	}
}

// keepOpen keeps a subscription open until ctx ends, and calls opened at each
// acknowledgement. The channel gets the outcome of the first try.
func (s *subscriptions) keepOpen(ctx context.Context, filter mcp.NotificationSubscriptions, opened func()) <-chan error {
	first := make(chan error, 1)
	report := func(err error) {
		if err == nil {
			opened()
		}
		select {
		case first <- err:
		default:
		}
	}
	listen := func() (again bool) { return s.listen(ctx, filter, report) }
	switch {
	case s.core.spawnWithin(&s.open, maxSubscriptions, func() { backoff.Reopen(ctx, listen) }):
	case s.core.isLost():
		report(callerr.NotSent(s.core.unavailable()))
	default:
		report(callerr.NotSent(fmt.Errorf("%w: the limit of %d subscriptions is reached", commands.ErrBusy, maxSubscriptions)))
	}
	return first
}

// listen sends one request, reports whether it was granted, and returns when it has ended.
func (s *subscriptions) listen(ctx context.Context, filter mcp.NotificationSubscriptions, report func(error)) (again bool) {
	acknowledged, ended := make(chan json.RawMessage, 1), make(chan error, 1)
	s.calls.start(&Call{
		Context: ctx, Method: wire.Listen, Params: append([]byte(`"notifications":`), encode(filter)...),
		acknowledged: acknowledged, Done: func(_ json.RawMessage, err error) { ended <- err },
	})
	var err error
	select {
	case ack := <-acknowledged:
		granted := jsonx.Lenient[mcp.SubscriptionsAcknowledgedParams](ack).Notifications
		if len(granted.ResourceSubscriptions) < len(filter.ResourceSubscriptions) {
			report(errNoSubscriptions)
			return false
		}
		report(nil)
		err = <-ended
	case err = <-ended:
		report(err)
	}
	refusal, refused := errors.AsType[*commands.ServerError](err)
	return !s.core.isLost() && (!refused || refusal.Code != wire.CodeMethodNotFound)
}

func (s *subscriptions) onAcknowledged(m wire.Message, via int64) {
	id := wire.NumericID(jsonx.Field(jsonx.Field(m.Params, "_meta"), wire.MetaSubscriptionID))
	if c := s.calls.find(max(id, via)); c != nil {
		select {
		case c.acknowledged <- m.Params:
		default:
		}
	}
}

// onCancelled ends a subscription's request, so that it is sent again.
func (s *subscriptions) onCancelled(id int64) {
	if c := s.calls.find(id); c != nil && c.isSubscription() {
		s.core.conn.Recall(&c.first) // over HTTP, the server may leave its stream open
		s.calls.finish(c, json.RawMessage("{}"), nil)
	}
}
