package gateway

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// openRounds remembers the questions that modern servers have put to modern
// clients. The answer is a request like any other, so only this tells it from new
// work during the drain. Its zero value is empty.
type openRounds struct {
	mu       sync.Mutex
	byCaller map[string][]round // oldest first
}

type round struct {
	retry   retryDigest
	expires time.Time
}

// isRetry reports whether r repeats an earlier request, to answer what that one was asked.
func (r *request) isRetry() bool {
	return r.Params.InputResponses != nil || r.Params.RequestState != ""
}

// retryDigest identifies the repetition of a request with a requestState.
type retryDigest [sha256.Size]byte

func (r *request) retryWith(state string) retryDigest {
	return sha256.Sum256(fmt.Appendf(nil, "%q%q%s", r.subject(), state, r.Params.Arguments))
}

// open notes the result by which r's client is asked, unless its call is parked. The caller's oldest round makes room.
func (o *openRounds) open(r *request, result json.RawMessage) {
	state, _ := jsonx.String(jsonx.Field(result, "requestState"))
	if r.isParkedState(state) {
		return
	}
	next := round{r.retryWith(state), time.Now().Add(wire.QuestionLife)}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byCaller == nil {
		o.byCaller = map[string][]round{}
	}
	rounds := append(o.byCaller[r.Caller.ID], next)
	o.byCaller[r.Caller.ID] = rounds[max(0, len(rounds)-r.config.MaxQuestions):]
}

// close reports whether r answers an open round, which only one request can.
func (o *openRounds) close(r *request) bool {
	if !r.Modern || !r.isRetry() {
		return false
	}
	retry := r.retryWith(r.Params.RequestState)
	o.mu.Lock()
	defer o.mu.Unlock()
	rounds := o.byCaller[r.Caller.ID]
	i := slices.IndexFunc(rounds, func(open round) bool { return open.retry == retry })
	if i < 0 {
		return false
	}
	o.byCaller[r.Caller.ID] = slices.Delete(rounds, i, i+1)
	return true
}

// sweep drops the rounds that have expired.
func (o *openRounds) sweep() {
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	for caller, rounds := range o.byCaller {
		o.byCaller[caller] = slices.DeleteFunc(rounds, func(r round) bool { return now.After(r.expires) })
		if len(o.byCaller[caller]) == 0 {
			delete(o.byCaller, caller)
		}
	}
}
