package supervisor

import (
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// interestWait is how long a question waits for the host to show that it takes any.
const interestWait = time.Second

// Elicitations returns the channel of servers' questions, less those that a
// call's own handler takes. All callers on a view get the same channel, which is
// never closed. Answer each question, and close its form when its Done is closed.
//
// A question goes to its session's channel if this method has been called on
// that, and else to its user's. It never goes to another user's, nor to the
// runtime's. With no reader it is cancelled after a second, unless the host
// uses [View.Questions]. It is withdrawn when its call or server ends, or after 10 minutes.
func (v *View) Elicitations() <-chan *commands.Elicitation {
	b := v.rt.board
	b.mu.RLock()
	channel := b.findSession(v.owner).questions
	b.mu.RUnlock()
	if channel != nil {
		return channel
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.openSession(v.owner)
	if s.questions == nil {
		s.questions = make(chan *commands.Elicitation)
		close(b.newReader)
		b.newReader = make(chan struct{})
	}
	return s.questions
}

// readerOf returns the session whose channel takes an owner's questions, and that
// channel. If there is none, changed is closed when there may be.
func (b *board) readerOf(owner commands.Owner) (reader *session, questions chan<- *commands.Elicitation, changed <-chan struct{}) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	reader = b.findSession(owner)
	if reader.questions == nil {
		reader = b.findSession(commands.Owner{User: owner.User})
	}
	return reader, reader.questions, b.newReader
}

// ask offers an owner's question to the host. It runs on a goroutine of its own.
func (rt *Runtime) ask(owner commands.Owner, e *commands.Elicitation) {
	rt.questions.add(owner, e)
	giveUp := time.After(interestWait)
	for {
		reader, questions, changed := rt.board.readerOf(owner)
		if rt.onElicit != nil && (questions == nil || reader.isPlain()) {
			rt.onElicit(e)
			return
		}
		if questions != nil {
			changed, giveUp = nil, nil
		}
		select {
		case questions <- e:
			return
		case <-e.Done():
			return
		case <-giveUp:
			if !rt.questions.areListed.Load() {
				e.Cancel()
				return
			}
		case <-changed:
		}
	}
}

// askUntied takes a question that cannot be tied to one call. If several users
// share the instance it could be anybody's, and so is nobody's.
func (a *actorCore) askUntied(e *commands.Elicitation) {
	owner, known := a.rt.board.causeOf(a.row)
	if !known {
		a.outputLog.Warn("a question was cancelled, since it cannot be told which user it is for: set limits.concurrent to 1")
		e.Cancel()
		return
	}
	a.load.awaitingPerson.Add(1)
	defer a.load.awaitingPerson.Add(-1)
	a.rt.ask(owner, e)
	<-e.Done()
}
