package supervisor

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Questions returns the view's open questions, oldest first, whichever handler or channel they went to.
// A user's view has those of all the user's sessions. A UI shows them again after a page reload.
func (v *View) Questions() []commands.Question {
	v.rt.questions.areListed.Store(true)
	return convert(v.openQuestions(), func(e *commands.Elicitation) commands.Question { return e.Question })
}

// Answer answers one of [View.Questions] by its ID. A wrong answer gives a [*commands.FormError], and leaves
// it open. The ID of somebody else's question gives [commands.ErrQuestionEnded], as that of one which is over does.
func (v *View) Answer(id string, answer commands.Answer) error {
	for _, e := range v.openQuestions() {
		if e.ID == id {
			return e.Respond(answer)
		}
	}
	return commands.ErrQuestionEnded
}

func (v *View) openQuestions() []*commands.Elicitation {
	if v.err != nil { // its user is not the runtime's own
		return nil
	}
	return slices.DeleteFunc(v.rt.questions.of(v.owner.User), func(e *commands.Elicitation) bool {
		select {
		case <-e.Done():
			return true
		default:
			return v.owner.Session != "" && v.owner.Session != e.Owner.Session
		}
	})
}

// openQuestions holds each question until it ends.
type openQuestions struct {
	// areListed says that the host looks for questions here, so none is cancelled for lack of a reader.
	areListed atomic.Bool

	mu     sync.Mutex
	byUser map[string][]*commands.Elicitation
}

// add also gives the question its owner. It can be repeated.
func (qs *openQuestions) add(owner commands.Owner, e *commands.Elicitation) {
	user := owner.User
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if slices.Contains(qs.byUser[user], e) {
		return
	}
	if e.Owner != owner { // it may be read already
		e.Owner = owner
	}
	if qs.byUser == nil {
		qs.byUser = map[string][]*commands.Elicitation{}
	}
	qs.byUser[user] = append(qs.byUser[user], e)
	go func() {
		<-e.Done()
		qs.remove(user, e)
	}()
}

func (qs *openQuestions) remove(user string, e *commands.Elicitation) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.byUser[user] = slices.DeleteFunc(qs.byUser[user], func(other *commands.Elicitation) bool { return other == e })
	if len(qs.byUser[user]) == 0 {
		delete(qs.byUser, user)
	}
}

func (qs *openQuestions) of(user string) []*commands.Elicitation {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return slices.Clone(qs.byUser[user])
}
