package serve

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Ask puts a server's request to a legacy client, on r's stream, and returns the
// client's reply. If ctx ends first, the client is told that the question is withdrawn.
func (r *Request) Ask(ctx context.Context, method string, params json.RawMessage) (wire.Message, error) {
	return r.Session.askOn(ctx, r.stream, method, params)
}

// Ask is [Request.Ask] for a question that belongs to no request. It needs [Session.HasStream].
func (s *Session) Ask(ctx context.Context, method string, params json.RawMessage) (wire.Message, error) {
	stream := s.stream.Load()
	if stream == nil {
		return wire.Message{}, ErrGone
	}
	return s.askOn(ctx, *stream, method, params)
}

// HasStream reports whether the client has finished its handshake, and has its stream for notices open.
func (s *Session) HasStream() bool { return s.initialized.Load() && s.stream.Load() != nil }

// serveStream sends the session's notices until ctx ends, and lets it be asked meanwhile.
func (s *Session) serveStream(ctx context.Context, stream sender) {
	s.stream.Store(&stream)
	defer s.stream.CompareAndSwap(&stream, nil)
	s.hooks.RootsDue(s, false)
	s.Notices.deliverTo(ctx, stream)
}

func (s *Session) askOn(ctx context.Context, stream sender, method string, params json.RawMessage) (wire.Message, error) {
	id := s.lastQuestionID.Add(1)
	rawID := strconv.AppendInt(nil, id, 10)
	answered := make(chan wire.Message, 1)
	s.questions.Add(id, answered)
	defer s.questions.Take(id)

	if err := stream.send(newMessage(wire.Message{ID: rawID, Method: method, Params: params})); err != nil {
		return wire.Message{}, err
	}
	select {
	case reply := <-answered:
		return reply, nil
	case <-s.inputEnded:
	case <-ctx.Done():
	}
	select {
	case reply := <-answered: // it was the last of the input
		return reply, nil
	default:
	}
	withdrawal := Notice{Method: wire.Cancelled, RequestID: id}
	if stream.send(newMessage(wire.Message{Method: withdrawal.Method, Params: withdrawal.params()})) != nil {
		s.Notices.Put(withdrawal)
	}
	return wire.Message{}, ErrGone
}
