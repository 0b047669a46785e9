package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const (
	statePrefix = "mcpvisor1."
	// parkedLife is as long as the runtime keeps a question open.
	parkedLife = 10 * time.Minute
	answerKey  = "question"
)

var errNotParked = invalidParams("the requestState is unknown here, used or expired; the call that it belonged to was not repeated")

// flight is a modern client's call that can outlive its request. A legacy server
// asks in the middle of a call, which is then parked until the client retries with the answer.
type flight struct {
	caller  string
	cancel  context.CancelFunc
	current atomic.Pointer[exchange] // nil while parked
	asked   chan *inquiry

	done   chan struct{}
	result json.RawMessage
	err    error

	// parking is set while the flight is in the table.
	parking atomic.Pointer[parking]
}

type parking struct {
	*inquiry
	state string
	until time.Time
	// release gives the question back to the ledger. It can be repeated.
	release func()
}

// inquiry is a server's request.
type inquiry struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	answer chan json.RawMessage
	// admitted says that an answer has been let past the limits.
	admitted atomic.Bool
}

func (x *exchange) mayPark() bool {
	return x.modern() && (x.declared.forms || x.declared.urls || x.declared.sampling || x.resumes())
}

// stateStem ties a state to what was called. Every replica knows it, so that
// none takes a retry for a new call; that of a gateway behind this one differs.
func (x *exchange) stateStem() string {
	sum := sha256.Sum256([]byte(x.Method + " " + x.params.Name + " " + x.params.URI))
	return fmt.Sprintf("%s%x.", statePrefix, sum[:6])
}

func (x *exchange) resumes() bool {
	return strings.HasPrefix(x.params.RequestState, statePrefix) && strings.HasPrefix(x.params.RequestState, x.stateStem())
}

func (s *Server) launch(ctx context.Context, x *exchange, run upstream) (json.RawMessage, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{caller: x.caller.id, cancel: cancel, asked: make(chan *inquiry), done: make(chan struct{})}
	f.current.Store(x)
	serve := func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		if !x.declared.canAnswer(method, params) {
			return unanswered(method)
		}
		return f.ask(ctx, &inquiry{Method: method, Params: params, answer: make(chan json.RawMessage, 1)})
	}
	call := func() {
		defer f.releaseIfDone()
		defer close(f.done)
		defer cancel()
		f.result, f.err = run(life, x.options(f.current.Load, serve))
	}
	if !s.spawn(call) {
		cancel()
		call()
	}
	return s.await(ctx, x, f)
}

// releaseIfDone frees the place of a call that ended while parked. Its result stays for the retry.
func (f *flight) releaseIfDone() {
	select {
	case <-f.done:
		if p := f.parking.Load(); p != nil {
			p.release()
		}
	default:
	}
}

func (f *flight) ask(ctx context.Context, q *inquiry) (json.RawMessage, error) {
	select {
	case f.asked <- q:
	case <-f.done:
		return unanswered(q.Method)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case answer, ok := <-q.answer:
		if !ok {
			return unanswered(q.Method)
		}
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// await returns the call's outcome, or its next question.
func (s *Server) await(ctx context.Context, x *exchange, f *flight) (json.RawMessage, error) {
	select {
	case q := <-f.asked:
		return s.park(x, f, q)
	case <-ctx.Done():
		f.cancel()
		<-f.done
	case <-f.done:
	}
	return f.result, f.err
}

func (s *Server) park(x *exchange, f *flight, q *inquiry) (json.RawMessage, error) {
	if err := s.ledger.take(f.caller, questions, &x.rules.Settings); err != nil {
		f.cancel()
		<-f.done
		close(q.answer)
		return nil, err
	}
	state := x.stateStem() + rand.Text()
	f.current.Store(nil)
	f.parking.Store(&parking{q, state, time.Now().Add(parkedLife), sync.OnceFunc(func() { s.ledger.give(f.caller, questions) })})
	f.releaseIfDone()
	if s.parked.add(state, f); s.life.Err() != nil {
		s.expire(f)
		return nil, context.Canceled
	}
	return encode(struct {
		Type     string              `json:"resultType"`
		Requests map[string]*inquiry `json:"inputRequests"`
		State    string              `json:"requestState"`
	}{"input_required", map[string]*inquiry{answerKey: q}, state}), nil
}

// expire cancels a call that is still parked.
func (s *Server) expire(f *flight) {
	if p := f.parking.Load(); s.parked.take(p.state) != nil {
		f.cancel()
		<-f.done
		close(p.answer)
		p.release()
	}
}

// answer returns what a retry says to the gateway's question, or nil.
func (x *exchange) answer() json.RawMessage {
	var answers map[string]json.RawMessage
	if jsonx.Unmarshal(x.params.InputResponses, &answers) != nil || !jsonx.IsObject(answers[answerKey]) {
		return nil
	}
	return answers[answerKey]
}

// answersParked reports, once for each question, that x answers a parked call of its caller's.
func (s *Server) answersParked(x *exchange) bool {
	if !x.modern() || !x.resumes() {
		return false
	}
	f := s.parked.get(x.params.RequestState)
	return f != nil && f.caller == x.caller.id && x.answer() != nil && !f.parking.Load().admitted.Swap(true)
}

func (s *Server) resume(ctx context.Context, x *exchange) (json.RawMessage, error) {
	f := s.parked.get(x.params.RequestState)
	if f == nil || f.caller != x.caller.id || s.parked.take(x.params.RequestState) == nil {
		return nil, errNotParked
	}
	f.parking.Load().release()
	q, answer := f.parking.Load().inquiry, x.answer()
	if answer == nil {
		return s.park(x, f, q) // the protocol has a server ask again for what is missing
	}
	f.current.Store(x)
	q.answer <- answer
	return s.await(ctx, x, f)
}
