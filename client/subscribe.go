package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// ackWait is how long the first listing waits for list changes to be
// subscribed to. If that takes longer, the lists are read again.
const ackWait = 50 * time.Millisecond

// Listen asks for what a server sends only on request: a modern one's list
// changes, and a legacy one's log messages. Call it once, before the first List.
func (s *Session) Listen(ctx context.Context) {
	caps := s.greeting.Capabilities
	if !s.modern.Load() {
		if caps.Logging != nil && s.opts.LogLevel != "" {
			ctx, cancel := context.WithTimeout(ctx, optionalWait)
			defer cancel()
			_, _ = s.Do(&Call{Context: ctx, Method: wire.SetLogLevel, Params: member("level", s.opts.LogLevel)})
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
		case <-s.listen(s.life, filter, s.markChanged):
		case <-time.After(ackWait):
		}
	}
}

// listen keeps a subscriptions/listen request open until ctx ends, and calls
// opened at each acknowledgement. The channel gets the outcome of the first try.
func (s *Session) listen(ctx context.Context, filter mcp.NotificationSubscriptions, opened func()) <-chan error {
	first := make(chan error, 1)
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	encoded, _ := jsonx.Marshal(filter) // booleans and strings always encode
	params := append([]byte(`"notifications":`), encoded...)

	stream := func() (again bool) {
		acks, ended := make(chan json.RawMessage, 1), make(chan error, 1)
		s.Start(&Call{Context: ctx, Method: wire.Listen, Params: params, standing: acks,
			Done: func(_ json.RawMessage, err error) { ended <- err }})
		var err error
		select {
		case ack := <-acks:
			if granted := jsonx.Lenient[mcp.SubscriptionsAcknowledgedParams](ack).Notifications; len(granted.ResourceSubscriptions) < len(filter.ResourceSubscriptions) {
				report(errNoSubscriptions)
				return false
			}
			opened()
			report(nil)
			err = <-ended
		case err = <-ended:
			report(err)
		}
		refusal, refused := errors.AsType[*commands.ServerError](err)
		return s.lost.Err() == nil && (!refused || refusal.Code != wire.CodeMethodNotFound)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.spawn(func() { backoff.Reopen(ctx, stream) }) {
		report(fmt.Errorf("%w: %w", commands.ErrNotSent, commands.ErrBusy))
	}
	return first
}

var errNoSubscriptions = &commands.ServerError{Code: wire.CodeMethodNotFound, Message: "the server does not offer resource subscriptions"}

func (s *Session) onAcknowledged(m wire.Message, via int64) {
	id := wire.NumericID(jsonx.Field(jsonx.Field(m.Params, "_meta"), wire.MetaSubscriptionID))
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[max(id, via)]; c != nil {
		select {
		case c.standing <- m.Params:
		default:
		}
	}
}

// Subscribe asks for notifications/resources/updated about a resource.
func (s *Session) Subscribe(ctx context.Context, uri string) error {
	if !s.modern.Load() {
		_, err := s.Do(&Call{Context: ctx, Method: wire.Subscribe, Params: member("uri", uri)})
		return err
	}
	life, cancel := context.WithCancel(s.life)
	var err error
	select {
	case err = <-s.listen(life, mcp.NotificationSubscriptions{ResourceSubscriptions: []string{uri}}, func() {}):
	case <-ctx.Done():
		err = fmt.Errorf("%w: %w", commands.ErrOutcomeUnknown, ctx.Err())
	case <-time.After(s.server().Timeouts.Call):
		err = fmt.Errorf("%w: %w", commands.ErrOutcomeUnknown, commands.ErrTimeout)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.listens[uri] != nil {
		cancel()
	} else {
		s.listens[uri] = cancel
	}
	return err
}

// Unsubscribe undoes Subscribe.
func (s *Session) Unsubscribe(ctx context.Context, uri string) error {
	if !s.modern.Load() {
		_, err := s.Do(&Call{Context: ctx, Method: wire.Unsubscribe, Params: member("uri", uri)})
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.listens[uri]; cancel != nil {
		cancel()
		delete(s.listens, uri)
	}
	return nil
}
