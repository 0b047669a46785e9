package supervisor

import (
	"context"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
)

// reply takes the outcome of something that was done to a server. Only the first
// outcome counts. A nil reply is one that nobody waits for.
type reply struct {
	give func(commands.Status, error)
	sent atomic.Bool
}

func newReply(give func(commands.Status, error)) *reply { return &reply{give: give} }

func (r *reply) send(status commands.Status, err error) {
	if r != nil && !r.sent.Swap(true) {
		r.give(status, err)
	}
}

// replies wait for the same thing to happen.
type replies []*reply

func (list *replies) add(r *reply) {
	if r != nil {
		*list = append(*list, r)
	}
}

func (list *replies) send(status commands.Status, err error) {
	for _, r := range *list {
		r.send(status, err)
	}
	*list = nil
}

// join gives one outcome when all its replies have theirs: that of the first.
type join struct {
	finish  func(commands.Status, error)
	pending atomic.Int64
	added   int
	// These are the outcome if there is no reply.
	status commands.Status
	err    error
}

// newJoin returns a join, which the caller must close once it has added all replies.
func newJoin(finish func(commands.Status, error)) *join {
	j := &join{finish: finish}
	j.pending.Add(1)
	return j
}

func (j *join) add() *reply {
	j.pending.Add(1)
	j.added++
	first := j.added == 1
	return newReply(func(status commands.Status, err error) {
		if first {
			j.status, j.err = status, err
		}
		j.close()
	})
}

func (j *join) close() {
	if j.pending.Add(-1) == 0 {
		j.finish(j.status, j.err)
	}
}

// answerer returns the function that must be called once to answer a command.
// The end of the command's context answers it sooner, though its work goes on.
func answerer[T any](m *manager, future *commands.Future[T]) func(T, error) {
	ctx := future.Context()
	stop := context.AfterFunc(ctx, func() { future.Fail(callerr.OutcomeUnknown(ctx.Err())) })
	m.unanswered.Add(1)
	return func(value T, err error) {
		stop()
		m.unanswered.Add(-1)
		future.Resolve(value, err)
	}
}

// replyFor returns the reply that answers a command with a status.
func replyFor(m *manager, future *commands.Future[commands.Status]) *reply {
	return newReply(answerer(m, future))
}
