package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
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

// rounds gets the input that a server wants before it finishes a call, and sends the call again.
// It has one goroutine for each call that is between two rounds.
type rounds struct {
	core     *core
	calls    *pendingCalls
	handlers *handlers

	mu     sync.Mutex
	visits map[string]chan struct{} // URL questions that await completion, by id
}

// next sends c again with the input that gather gets.
func (r *rounds) next(c *Call, gather func(context.Context) ([]byte, error)) {
	ctx, cancel := context.WithCancel(c.Context)
	if !r.calls.endRound(c, cancel) {
		cancel()
		return
	}
	// If the session has ended nothing is spawned, and the end answers c.
	r.core.spawn(func() {
		defer cancel()
		input, err := gather(ctx)
		refusal, isServers := errors.AsType[*commands.ServerError](err)
		switch {
		case isServers:
			r.calls.finish(c, nil, refusal)
		case ctx.Err() != nil: // whatever ended it answers c
		case err != nil:
			r.calls.abandon(c, err)
		default:
			r.calls.beginRound(c, input)
		}
	})
}

// endRound pauses c's timeout while input is gathered. It reports false if c awaits no reply.
func (p *pendingCalls) endRound(c *Call, stopGathering context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.finished || c.isBetweenRounds() {
		return false
	}
	c.stopGathering = stopGathering
	c.rounds++
	c.openQuestions++
	return true
}

// beginRound sends c again. A call that is under way may do so in a session that is lost.
func (p *pendingCalls) beginRound(c *Call, input []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.finished || p.closed {
		return
	}
	c.stopGathering = nil
	p.restartTimeoutLocked(c)
	delete(p.byID, c.request.ID)
	p.sendLocked(c, new(transport.Request), input)
}

func (r *rounds) answer(ctx context.Context, c *Call, asked *wire.InputRequired) ([]byte, error) {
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
		response, err := r.handlers.serve(ctx, request.Method, request.Params, causedBy(c))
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
func (r *rounds) visit(ctx context.Context, c *Call, refusal *wire.Error) error {
	questions := jsonx.Lenient[wire.VisitRequired](refusal.Data).Questions
	if len(questions) == 0 || c.rounds > maxVisitRounds {
		return r.core.serverError(refusal)
	}
	visited := make(chan struct{}, 1)
	for _, params := range questions {
		q := jsonx.Lenient[wire.Question](params)
		r.mu.Lock()
		r.visits[q.ID] = visited
		r.mu.Unlock()
		defer func() {
			r.mu.Lock()
			delete(r.visits, q.ID)
			r.mu.Unlock()
		}()
		if c.visited[q.Message] { // the id and URL may be new each time
			continue
		}
		answer, err := r.handlers.elicit(ctx, params, causedBy(c))
		if err != nil || jsonx.Lenient[commands.Answer](answer).Action != commands.Accepted {
			return r.core.serverError(refusal)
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

func (r *rounds) onVisited(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case r.visits[id] <- struct{}{}:
	default:
	}
}
