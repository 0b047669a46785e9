package supervisor

import (
	linked "container/list"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Questions returns the view's open questions, oldest first, whichever handler or channel they went to.
// A user's view has those of all the user's sessions. A UI shows them again after a page reload.
func (v *View) Questions() []commands.Question {
	v.rt.questions.areListed.Store(true)
	ofUser := v.rt.questions.of(v.owner.User)
	questions := make([]commands.Question, 0, len(ofUser))
	for _, e := range ofUser {
		if v.isAsked(e) {
			questions = append(questions, e.Question)
		}
	}
	return questions
}

// Answer answers one of [View.Questions] by its ID. A wrong answer gives a [*commands.FormError], and leaves
// it open. The ID of somebody else's question gives [commands.ErrQuestionEnded], as that of one which is over does.
func (v *View) Answer(id string, answer commands.Answer) error {
	e := v.rt.questions.withID(id)
	if e == nil || !v.isAsked(e) {
		return commands.ErrQuestionEnded
	}
	return e.Respond(answer)
}

// Ask puts a question of the host's own to the view's person, as a server's is put: it is among
// [View.Questions], and goes to [View.Elicitations]. Give Ask to a registry as its OnElicitation,
// so that a policy's questions survive a page reload too.
//
// Ask does not wait for the answer. The caller cancels the question when it no longer wants one.
// Its ID must be unique in the runtime, as one from [commands.NewElicitation] is.
func (v *View) Ask(question *commands.Elicitation) {
	if v.err != nil { // a view with no user has nobody to ask
		question.Cancel()
		return
	}
	v.rt.questions.add(v.owner, question)
	go v.rt.ask(v.owner, question)
}

// isAsked reports whether a question is the view's, and still open.
func (v *View) isAsked(e *commands.Elicitation) bool {
	select {
	case <-e.Done():
		return false
	default:
	}
	isUsers := v.err == nil && v.owner.User == e.Owner.User
	return isUsers && (v.owner.Session == "" || v.owner.Session == e.Owner.Session)
}

// openQuestions holds each question until it ends.
type openQuestions struct {
	// areListed says that the host looks for questions here, so none is cancelled for lack of a reader.
	areListed atomic.Bool

	mu     sync.Mutex
	byID   map[string]*commands.Elicitation
	byUser map[string]*linked.List // of *commands.Elicitation, oldest first
}

// add also gives the question its owner. It can be repeated.
func (qs *openQuestions) add(owner commands.Owner, e *commands.Elicitation) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.byID[e.ID] != nil {
		return
	}
	if e.Owner != owner { // it may be read already
		e.Owner = owner
	}
	if qs.byID == nil {
		qs.byID, qs.byUser = map[string]*commands.Elicitation{}, map[string]*linked.List{}
	}
	if qs.byUser[owner.User] == nil {
		qs.byUser[owner.User] = linked.New()
	}
	qs.byID[e.ID] = e
	place := qs.byUser[owner.User].PushBack(e)
	go func(id string) {
		<-e.Done()
		qs.remove(owner.User, id, place)
	}(e.ID)
}

func (qs *openQuestions) remove(user, id string, place *linked.Element) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	delete(qs.byID, id)
	qs.byUser[user].Remove(place)
	if qs.byUser[user].Len() == 0 {
		delete(qs.byUser, user)
	}
}

// withID returns nil if there is no such question.
func (qs *openQuestions) withID(id string) *commands.Elicitation {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.byID[id]
}

func (qs *openQuestions) of(user string) (questions []*commands.Elicitation) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	open := qs.byUser[user]
	if open == nil {
		return nil
	}
	for place := open.Front(); place != nil; place = place.Next() {
		e, _ := place.Value.(*commands.Elicitation)
		questions = append(questions, e)
	}
	return questions
}
