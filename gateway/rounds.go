package gateway

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// round is a modern server's question to a modern client. Its answer is a request
// like any other, so only this tells it from new work during the drain.
type round struct {
	retry [sha256.Size]byte
	until time.Time
}

// retryWith identifies the repetition of x with a state.
func (x *exchange) retryWith(state string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s%q%s", x.stateStem(), state, x.params.Arguments))
}

// openRound notes the question that x was answered with, unless its call is parked.
// The caller's oldest makes room. x must hold a request in the ledger.
func (s *Server) openRound(x *exchange) {
	state := jsonx.Lenient[struct {
		State string `json:"requestState"`
	}](x.question).State
	if s.parked.get(state) != nil {
		return
	}
	r := round{x.retryWith(state), time.Now().Add(parkedLife)}
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	a := s.ledger.accounts[x.caller.id]
	a.rounds = append(a.rounds[max(0, len(a.rounds)+1-x.rules.MaxQuestions):], r)
}

// closeRound reports whether x answers an open round, which only one request can.
// x must hold a request in the ledger.
func (s *Server) closeRound(x *exchange) bool {
	if !x.modern() || x.params.InputResponses == nil && x.params.RequestState == "" {
		return false
	}
	retry := x.retryWith(x.params.RequestState)
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	a := s.ledger.accounts[x.caller.id]
	i := slices.IndexFunc(a.rounds, func(r round) bool { return r.retry == retry })
	if i >= 0 {
		a.rounds = slices.Delete(a.rounds, i, i+1)
	}
	return i >= 0
}
