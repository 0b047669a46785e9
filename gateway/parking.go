package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// statePrefix begins every requestState that a gateway makes.
	statePrefix = "mcpvisor1."
	// answerKey names the one entry of inputRequests, and so of inputResponses.
	answerKey = "question"
)

var errNotParked = serve.InvalidParams("the requestState is unknown here, used or expired; the call that it belonged to was not repeated")

// notStartedError wraps the reason why a request's [serverCall] never ran.
type notStartedError struct{ error }

func (e notStartedError) Unwrap() error { return e.error }

// parkedCalls lets a legacy server ask a modern client. Such a server asks in the
// middle of a call, and such a client can be asked only by a result. So the call
// is parked until the client repeats its request, with the answer.
type parkedCalls struct {
	table *suspend.Table[request, *question, serverResult]
}

type parkedCall = suspend.Call[request, *question, serverResult]

func newParkedCalls(accounts *access.Accounts, workers *serve.Workers, log *zap.Logger) *parkedCalls {
	return &parkedCalls{suspend.New[request](suspend.Config[*question, serverResult]{
		TTL:          wire.QuestionLife,
		QuestionSize: func(q *question) int { return len(q.Params) },
		ResultSize:   sizeOfResult,
		OnOpen: func(callerID string, delta int) {
			account := accounts.Open(callerID)
			defer account.Close()
			if delta > 0 {
				account.Force(access.Questions)
			} else {
				account.Give(access.Questions)
			}
		},
		Go:  func(call func()) { workers.Go(call) }, // they are stopped only after the table is closed
		Log: log,
	})}
}

func sizeOfResult(res serverResult, err error) int {
	if answer, ok := errors.AsType[*commands.ServerError](err); ok {
		return len(answer.Message) + len(answer.Data)
	}
	return len(res.raw)
}

// start makes a call, and returns its result or its first question.
func (pc *parkedCalls) start(ctx context.Context, r *request, call serverCall) (serverResult, error) {
	step, err := pc.table.Start(ctx, r.forTable(), func(ctx context.Context, c *parkedCall) (serverResult, error) {
		ask := func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
			q := newQuestion(method, params)
			c.Ask(q)
			return q.wait(ctx)
		}
		return call(ctx, r.callOption(c.Waiting, ask))
	})
	return r.resultOfStep(step, err)
}

// resume gives a parked call r's answer, and returns its result or its next question.
func (pc *parkedCalls) resume(ctx context.Context, r *request) (serverResult, error) {
	parked, err := pc.table.Find(r.Caller.ID, r.ownSubject(), r.stateToken())
	if err != nil {
		return serverResult{}, r.parkingError(err)
	}
	step, err := parked.Resume(ctx, r.forTable(), func(q *question) {
		if answer := r.answer(); answer != nil { // the protocol has a server ask again for what is missing
			q.settle(answer)
		}
	})
	return r.resultOfStep(step, err)
}

// admitAnswer reports, once for each question, that r answers a parked call of its caller's.
func (pc *parkedCalls) admitAnswer(r *request) bool {
	if !r.resumesParkedCall() || r.answer() == nil {
		return false
	}
	parked, err := pc.table.Find(r.Caller.ID, r.ownSubject(), r.stateToken())
	return err == nil && parked.Admit()
}

// close cancels all calls, and returns when they have ended.
func (pc *parkedCalls) close() { pc.table.Close() }

func (r *request) forTable() suspend.Request[request] {
	// Half of the budget stays for requests that cannot be parked.
	limits := suspend.Limits{Open: r.config.MaxQuestions, Bytes: r.config.MaxCallerBytes / 2, Budget: r.Account.Budget()}
	return suspend.Request[request]{Owner: r.Caller.ID, Subject: r.ownSubject(), Limits: limits, Size: r.Size, Value: r}
}

func (r *request) resultOfStep(step suspend.Step[*question, serverResult], err error) (serverResult, error) {
	if err != nil {
		return serverResult{}, r.parkingError(err)
	}
	if step.Token == "" {
		return step.Result, step.Err
	}
	return resultThatAsks(step.Question.InputRequest, r.stateStem()+step.Token), nil
}

func (r *request) parkingError(err error) error {
	reason := err
	switch {
	case errors.Is(err, suspend.ErrUnknownToken):
		return notStartedError{errNotParked}
	case errors.Is(err, suspend.ErrClosed):
		reason = context.Canceled
	case errors.Is(err, suspend.ErrTooMany):
		reason = access.TooManyQuestions(r.config.MaxQuestions)
	case errors.Is(err, suspend.ErrNoRoom), errors.Is(err, suspend.ErrResultDropped):
		reason = access.OverLimit("maxCallerBytes", "%v", err)
	}
	if errors.Is(err, suspend.ErrNotStarted) {
		return notStartedError{reason}
	}
	return reason
}

// subject is what r calls, and at which server's path.
func (r *request) subject() string {
	return r.Server + r.Method + " " + r.Params.Name + " " + r.Params.URI
}

// ownSubject keeps a parked call to its user and session, since callers with one ID share only their limits.
func (r *request) ownSubject() string {
	owner := ownerOfRequest(r.Request)
	return owner.User + " " + owner.Session + " " + r.subject()
}

// stateStem ties a requestState to its subject. Every replica knows it, so that
// none takes a retry for a new call; that of a gateway behind this one differs.
func (r *request) stateStem() string {
	sum := sha256.Sum256([]byte(r.subject()))
	return fmt.Sprintf("%s%x.", statePrefix, sum[:6])
}

// isParkedState reports whether a gateway made this requestState for r's subject.
func (r *request) isParkedState(state string) bool {
	return strings.HasPrefix(state, statePrefix) && strings.HasPrefix(state, r.stateStem())
}

func (r *request) resumesParkedCall() bool { return r.Modern && r.isParkedState(r.Params.RequestState) }

func (r *request) stateToken() string {
	return strings.TrimPrefix(r.Params.RequestState, r.stateStem())
}

// resultThatAsks puts one question to a modern client, which repeats its request with the state and the answer.
func resultThatAsks(question wire.InputRequest, state string) serverResult {
	asking := wire.InputRequired{
		Type:     wire.ResultInputRequired,
		Requests: map[string]wire.InputRequest{answerKey: question},
		State:    state,
	}
	return serverResult{raw: serve.Encode(asking), resultType: asking.Type}
}

// answer returns what r says to the gateway's question, or nil.
func (r *request) answer() json.RawMessage {
	if answer := jsonx.Field(r.Params.InputResponses, answerKey); jsonx.IsObject(answer) {
		return answer
	}
	return nil
}

// question is a server's request that a call is parked for.
type question struct {
	wire.InputRequest
	settling sync.Once
	done     chan struct{}
	answer   json.RawMessage // nil if there is none; read after done
}

func newQuestion(method string, params json.RawMessage) *question {
	return &question{InputRequest: wire.InputRequest{Method: method, Params: params}, done: make(chan struct{})}
}

func (q *question) Done() <-chan struct{} { return q.done }
func (q *question) Cancel()               { q.settle(nil) }

func (q *question) settle(answer json.RawMessage) {
	q.settling.Do(func() {
		q.answer = answer
		close(q.done)
	})
}

func (q *question) wait(ctx context.Context) (json.RawMessage, error) {
	select {
	case <-q.done:
	case <-ctx.Done():
		q.Cancel()
		return nil, ctx.Err()
	}
	if q.answer == nil {
		return unanswered(q.Method)
	}
	return q.answer, nil
}
