package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	maxRounds = 32
	// maxVisitRounds allows about as long for a visit as a question stays open.
	maxVisitRounds = 24
)

// nextRound sends c again with the input that gather gets.
func (s *Session) nextRound(c *Call, gather func(context.Context) ([]byte, error)) {
	s.mu.Lock()
	if c.finished || c.asking != nil {
		s.mu.Unlock()
		return
	}
	ctx, cancel := context.WithCancel(c.Context)
	c.asking = cancel
	c.rounds++
	resume := s.pause([]*Call{c})
	started := s.spawn(func() {
		defer cancel()
		input, err := gather(ctx)
		s.mu.Lock()
		resume()
		if err == nil && !c.finished && ctx.Err() == nil {
			if err = s.send(c, new(transport.Request), input); err == nil {
				c.asking = nil
			}
		}
		s.mu.Unlock()
		if refusal, own := errors.AsType[*commands.ServerError](err); own {
			s.finish(c, nil, refusal)
		} else if err != nil && ctx.Err() == nil {
			s.abandon(c, err)
		}
	})
	s.mu.Unlock()
	if !started {
		s.abandon(c, commands.ErrBusy)
	}
}

func (s *Session) answer(ctx context.Context, c *Call, asked *wire.InputRequired) ([]byte, error) {
	if c.rounds > maxRounds {
		return nil, fmt.Errorf("the server still asks for input after %d rounds", maxRounds)
	}
	if len(asked.Requests) == 0 { // it only wants to be asked again later
		backoff.Sleep(ctx, backoff.Delay(20*time.Millisecond, 2*time.Second, c.rounds))
		return inputMembers(nil, asked.State), nil
	}
	responses := make(map[string]json.RawMessage, len(asked.Requests))
	for _, key := range slices.Sorted(maps.Keys(asked.Requests)) {
		request := asked.Requests[key]
		response, err := s.serve(ctx, request.Method, request.Params, origin{suspects: []*Call{c}, owner: c})
		if err != nil {
			// Flattened: this is our refusal, and must not pass for the server's error.
			return nil, fmt.Errorf("the server asked for input that cannot be given: %s", wireError(err).Message)
		}
		responses[key] = response
	}
	encoded, err := jsonx.Marshal(responses)
	return inputMembers(encoded, asked.State), err
}

// visit handles a legacy server's refusal to run a call before a person has
// been to some URLs. Accepting only means that they are on their way, and the
// server need not say when they are done, so the call is also tried at intervals.
func (s *Session) visit(ctx context.Context, c *Call, refusal *wire.Error) error {
	questions := jsonx.Lenient[wire.VisitRequired](refusal.Data).Questions
	if len(questions) == 0 || c.rounds > maxVisitRounds {
		return s.masked(refusal)
	}
	visited := make(chan struct{}, 1)
	for _, params := range questions {
		q := jsonx.Lenient[wire.Question](params)
		s.mu.Lock()
		s.visits[q.ID] = visited
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			delete(s.visits, q.ID)
			s.mu.Unlock()
		}()
		if c.visited[q.Message] { // the id and URL may be new each time
			continue
		}
		answer, err := s.elicit(ctx, params, origin{suspects: []*Call{c}, owner: c})
		if err != nil || jsonx.Lenient[commands.Answer](answer).Action != commands.Accepted {
			return s.masked(refusal)
		}
		if c.visited == nil {
			c.visited = map[string]bool{}
		}
		c.visited[q.Message] = true
	}
	select {
	case <-visited:
	case <-time.After(backoff.Delay(250*time.Millisecond, 30*time.Second, c.rounds)):
	case <-ctx.Done():
	}
	return nil
}

func (s *Session) onVisited(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.visits[id] <- struct{}{}:
	default:
	}
}
