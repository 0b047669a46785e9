// Package form shows a server's question on a terminal, and answers it. A [Form]
// is part of a Bubble Tea model, and [Run] is a whole program around one.
//
// Fields stand in the schema's order. All of a server's text is shown as text.
package form

import (
	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Form is an open question and what has been typed in answer.
type Form struct {
	question *commands.Elicitation
	fields   []*field
	focus    int  // len(fields) is the row of buttons
	decline  bool // the chosen button
	refusal  error
	answered bool // by the person, and not withdrawn by its server

	top    int  // the first line that is shown
	follow bool // the view is to scroll to the focus
}

// endedMsg says that a form's question was answered or withdrawn.
type endedMsg struct{}

// New returns the form for a question. One with no fields starts on Decline, so
// that an Enter which was meant for something else agrees to nothing.
func New(question *commands.Elicitation) *Form {
	f := &Form{question: question}
	for _, spec := range question.Fields() {
		f.fields = append(f.fields, newField(spec))
	}
	f.decline = len(f.fields) == 0
	return f
}

// awaitEnd is a command that gives an [endedMsg]. The form is then to be closed.
func (f *Form) awaitEnd() tea.Msg {
	<-f.question.Done()
	return endedMsg{}
}

// Update takes keys and pastes. Each has its whole effect at once, so typing ahead is safe.
func (f *Form) Update(msg tea.Msg) {
	var key string
	switch msg := msg.(type) {
	case tea.KeyPressMsg:
		key = msg.String()
	case tea.PasteMsg:
	default:
		return
	}
	f.follow, f.refusal = true, nil
	onButtons := f.focus == len(f.fields)
	switch {
	case key == "esc":
		f.answered = true
		f.question.Cancel()
	case key == "pgup":
		f.top, f.follow = f.top-5, false
	case key == "pgdown":
		f.top, f.follow = f.top+5, false
	case key == "ctrl+s" && len(f.fields) > 0:
		f.send()
	case onButtons && (key == "left" || key == "right" || key == "tab" && len(f.fields) == 0):
		f.decline = !f.decline
	case key == "down" || key == "tab":
		f.move(1)
	case key == "up" || key == "shift+tab":
		f.move(-1)
	case key == "enter" && onButtons && f.decline:
		f.answered = true
		f.question.Decline()
	case key == "enter" && (onButtons || len(f.fields) == 1):
		f.send()
	case key == "enter":
		if _, ok := f.fields[f.focus].check(); ok {
			f.move(1)
		}
	case !onButtons:
		f.fields[f.focus].update(msg, key)
	}
}

func (f *Form) move(by int) {
	rows := len(f.fields) + 1
	f.focus = (f.focus + by + rows) % rows
}

// send accepts the question, or moves to the first field that is wrong.
func (f *Form) send() {
	var members []jsonx.Member
	for i, field := range f.fields {
		value, ok := field.check()
		if !ok {
			f.focus = i
			return
		}
		if value != nil {
			members = append(members, jsonx.Member{Key: field.Name, Value: value})
		}
	}
	if f.question.URL != "" {
		f.refusal = f.question.Accept(nil)
	} else {
		f.refusal = f.question.Accept(jsonx.Object(members))
	}
	f.answered = f.answered || f.refusal == nil
}
