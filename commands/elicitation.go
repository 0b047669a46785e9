package commands

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/errorkind"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// Errors of answering an [Elicitation].
var (
	// ErrInvalidAnswer leaves the question open.
	ErrInvalidAnswer = errorkind.New("invalid_answer", "invalid answer")
	// ErrQuestionEnded means that the question was already answered or withdrawn.
	ErrQuestionEnded = errorkind.New("question_ended", "the question has ended")
)

// FormError says what is wrong with an answer. It matches [ErrInvalidAnswer].
type FormError struct {
	// Fields says it for each faulty field, by name. It is empty if the fault is the whole answer's.
	Fields map[string]string `json:"fields,omitempty"`
	// Message says it for the whole answer, on one printable line.
	Message string `json:"message"`
}

// Error has the message.
func (e *FormError) Error() string { return fmt.Sprintf("%v: %s", ErrInvalidAnswer, e.Message) }

// Unwrap returns [ErrInvalidAnswer].
func (e *FormError) Unwrap() error { return ErrInvalidAnswer }

// Question is what a person is asked: to fill in a form, or to visit a URL.
// Its text comes from a server, and must be shown as text.
type Question struct {
	// ID cannot be guessed. With it, a UI can answer from another request than the one that showed the question.
	ID string `json:"id,omitempty"`
	// Expires is when the question is withdrawn at the latest.
	Expires time.Time `json:"expires,omitzero"`
	Server  string    `json:"server,omitempty"`
	// Tool is the catalogue name of the tool that asks, if that is known.
	Tool    string `json:"tool,omitempty"`
	Message string `json:"message"`
	// Schema describes the form, in the server's bytes and so in its field order.
	Schema json.RawMessage `json:"schema,omitempty"`
	// URL is set in place of Schema, and is always http or https. Show it before
	// opening it; accepting means that the person agreed to go there.
	URL string `json:"url,omitempty"`
	// Login marks a URL as the server's OAuth login.
	Login bool `json:"login,omitempty"`
}

// Action is what the person did about a question.
type Action string

// The actions.
const (
	Accepted  Action = "accept"
	Declined  Action = "decline"
	Cancelled Action = "cancel"
)

// Answer is how a question ended, in the protocol's form.
type Answer struct {
	Action Action `json:"action"`
	// Content is the filled-in form, if one was accepted.
	Content json.RawMessage `json:"content,omitempty"`
}

// Elicitation is an open question. The first valid answer ends it. Its methods
// are safe for concurrent use and never block.
type Elicitation struct {
	Question
	// Owner is whose question it is. A runtime or a registry sets it.
	Owner Owner `json:"owner,omitzero"`

	end    sync.Once
	done   chan struct{}
	answer Answer
}

// NewElicitation opens a question, and gives it an ID if it has none. Whoever sets Expires must cancel it then.
func NewElicitation(q Question) *Elicitation {
	if q.ID == "" {
		q.ID = rand.Text()
	}
	return &Elicitation{Question: q, done: make(chan struct{})}
}

// Accept answers with content: a map, a struct or a json.RawMessage that
// encodes to an object, or nil. Missing fields get their defaults. If the
// result does not fit the schema, the error is a [*FormError] and the
// question stays open. A URL question takes no content.
func (e *Elicitation) Accept(content any) error {
	select {
	case <-e.done:
		return ErrQuestionEnded
	default:
	}
	answer := Answer{Action: Accepted}
	if e.URL == "" {
		var err error
		if answer.Content, err = fillForm(e.Schema, content); err != nil {
			return &FormError{Fields: schema.FaultsByProperty(err), Message: err.Error()}
		}
	}
	if !e.finish(answer) {
		return ErrQuestionEnded
	}
	return nil
}

// Respond does what an answer says. Its errors are those of [Elicitation.Accept].
func (e *Elicitation) Respond(answer Answer) error {
	switch answer.Action {
	case Accepted:
		if len(answer.Content) == 0 {
			return e.Accept(nil)
		}
		return e.Accept(answer.Content)
	case Declined, Cancelled:
		if !e.finish(Answer{Action: answer.Action}) {
			return ErrQuestionEnded
		}
		return nil
	}
	return &FormError{Message: fmt.Sprintf("the action must be %s, %s or %s", Accepted, Declined, Cancelled)}
}

// Decline says no.
func (e *Elicitation) Decline() { e.finish(Answer{Action: Declined}) }

// Cancel dismisses the question without a choice.
func (e *Elicitation) Cancel() { e.finish(Answer{Action: Cancelled}) }

// Done is closed when the question is answered or withdrawn. A UI then closes its form.
func (e *Elicitation) Done() <-chan struct{} { return e.done }

// Answer waits for the question to end. A withdrawn question counts as cancelled.
func (e *Elicitation) Answer() Answer {
	<-e.done
	return e.answer
}

func (e *Elicitation) finish(answer Answer) (first bool) {
	e.end.Do(func() {
		e.answer, first = answer, true
		close(e.done)
	})
	return first
}

// fillForm applies the form's defaults to content and validates the result.
func fillForm(form json.RawMessage, content any) (json.RawMessage, error) {
	given, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(given, &fields) != nil {
		return nil, errors.New("the content must be an object")
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	for name, field := range jsonx.Lenient[struct {
		Properties map[string]struct {
			Default json.RawMessage `json:"default"`
		} `json:"properties"`
	}](form).Properties {
		if _, ok := fields[name]; !ok && !jsonx.IsNull(field.Default) {
			fields[name] = field.Default
		}
	}
	filled, err := jsonx.Marshal(fields)
	if err != nil {
		return nil, err
	}
	// A form whose schema is broken can still be answered: its server is the judge.
	if compiled, broken := schema.CompileForm(form); broken == nil {
		err = compiled.Validate(filled)
	}
	return filled, err
}
