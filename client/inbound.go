package client

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxQuestions bounds a server's open questions and sampling requests; further ones are refused.
	maxQuestions = 256
	// maxAnswering bounds all its requests that we are answering or refusing; further ones are dropped.
	maxAnswering = 1024
)

var errWithdrawn = errors.New("the server withdrew its request")

// serverRequest is an open request of a legacy server.
type serverRequest struct {
	cancel context.CancelCauseFunc
	// liveCauses counts the calls that may have caused it and have not ended. The lock of pendingCalls guards it.
	liveCauses int
}

func (r *serverRequest) causeEnded() {
	r.liveCauses--
	if r.liveCauses == 0 {
		r.cancel(nil)
	}
}

// serverRequests answers the requests of a legacy server, each on a goroutine of its own.
type serverRequests struct {
	core      *core
	calls     *pendingCalls
	handlers  *handlers
	answering goroutineLimit

	mu   sync.Mutex
	open map[string]*serverRequest // by id
}

func (s *serverRequests) receive(m wire.Message, via int64) {
	own := s.calls.find(wire.NumericID(m.ID))
	if !s.core.dialled.Load() || (own != nil && own.Method == m.Method) {
		return // unanswerable, or the server's log of our own request
	}
	ctx, cancel := context.WithCancelCause(s.core.life)
	request := &serverRequest{cancel: cancel}
	openCount, isNew := s.add(m.ID, request)
	if !isNew {
		cancel(nil)
		return
	}
	var from origin
	if m.Method != wire.Ping && m.Method != wire.ListRoots {
		from = s.calls.tie(request, via)
		if from.causeEnded || openCount > maxQuestions {
			cancel(nil) // it is answered, but nobody is asked
		}
	}
	release := func() {
		cancel(nil)
		s.calls.untie(request, from)
		s.remove(m.ID)
	}
	started := s.core.spawnWithin(&s.answering, maxAnswering, func() {
		result, err := s.handlers.serve(ctx, m.Method, m.Params, from)
		release()
		switch {
		case errors.Is(context.Cause(ctx), errWithdrawn):
		case err != nil:
			s.core.post(wire.Message{ID: m.ID, Error: wireError(err)})
		default:
			s.core.post(wire.Message{ID: m.ID, Result: result})
		}
	})
	if !started {
		release()
	}
}

func (s *serverRequests) add(id json.RawMessage, request *serverRequest) (openCount int, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[string(id)] != nil {
		return len(s.open), false
	}
	s.open[string(id)] = request
	return len(s.open), true
}

func (s *serverRequests) remove(id json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, string(id))
}

// withdraw ends a request that the server has cancelled, and reports whether it was open.
func (s *serverRequests) withdraw(id json.RawMessage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := s.open[string(id)]
	if request != nil {
		request.cancel(errWithdrawn)
	}
	return request != nil
}
