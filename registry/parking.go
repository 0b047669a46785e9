package registry

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// maxParked limits the suspended calls of all scopes together.
const maxParked = 16384

var errClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string        { return "the registry is closed" }
func (closedError) Is(target error) bool { return target == commands.ErrClosed }

// parking owns the goroutines of started calls, and holds those that are suspended.
type parking struct {
	ttl      time.Duration
	perScope int
	running  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	flights map[*flight]struct{}
	spots   map[string]*spot // by token
	counts  map[string]int   // spots by scope
}

type spot struct {
	*flight
	question *commands.Elicitation
	expiry   *time.Timer
}

func newParking(ttl time.Duration, perScope int) *parking {
	return &parking{
		ttl: ttl, perScope: perScope,
		flights: map[*flight]struct{}{}, spots: map[string]*spot{}, counts: map[string]int{},
	}
}

// launch starts run, unless the parking is closed.
func (p *parking) launch(f *flight, run func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.flights[f] = struct{}{}
	p.running.Go(func() {
		run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.flights, f)
	})
	return true
}

func (p *parking) park(f *flight, question *commands.Elicitation) (*Suspension, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, fmt.Errorf("%s: %w: %w", f.name, commands.ErrOutcomeUnknown, errClosed)
	}
	if p.counts[f.scope] >= p.perScope || len(p.spots) >= max(maxParked, p.perScope) {
		return nil, fmt.Errorf("%s: %w: %w: too many calls are waiting for an answer", f.name, commands.ErrOutcomeUnknown, commands.ErrBusy)
	}
	token := rand.Text()
	p.counts[f.scope]++
	p.spots[token] = &spot{f, question, time.AfterFunc(p.ttl, func() { p.abandon(token) })}
	return &Suspension{
		Token: token, Name: f.name, Arguments: slices.Clone(f.args), Question: question.Question, Expires: time.Now().Add(p.ttl),
	}, nil
}

func (p *parking) find(token string) *spot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spots[token]
}

// take spends a token. Only the first taker gets its spot.
func (p *parking) take(token string) *spot {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.spots[token]
	if s != nil {
		s.expiry.Stop()
		delete(p.spots, token)
		if p.counts[s.scope]--; p.counts[s.scope] == 0 {
			delete(p.counts, s.scope)
		}
	}
	return s
}

func (p *parking) abandon(token string) {
	if s := p.take(token); s != nil {
		s.cancel()
	}
}

func (p *parking) close() {
	p.mu.Lock()
	p.closed = true
	for _, s := range p.spots {
		s.expiry.Stop()
	}
	clear(p.spots)
	for f := range p.flights {
		f.cancel()
	}
	p.mu.Unlock()
	p.running.Wait()
}
