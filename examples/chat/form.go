package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/commands"
)

// form answers one question: it asks for each field in turn, and then for Accept or Decline.
type form struct {
	question *commands.Elicitation
	fields   []commands.Field
	inputs   []textinput.Model // one for each field
	focus    int               // len(fields) is the row of buttons
	decline  bool              // the chosen button
	answered bool              // by the person, and not withdrawn by its server

	// Why the last answer was refused: by field, or else as a whole.
	fieldProblems map[string]string
	problem       error
}

// formEnded says that a form's question was answered or withdrawn.
type formEnded struct{ form *form }

func newForm(question *commands.Elicitation) *form {
	f := &form{question: question, fields: question.Fields()}
	for range f.fields {
		f.inputs = append(f.inputs, newInput())
	}
	// An Enter that was meant for something else must agree to nothing.
	f.decline = len(f.fields) == 0
	return f
}

func (f *form) awaitEnd() tea.Msg {
	<-f.question.Done()
	return formEnded{f}
}

// heading is the question itself. It goes in the transcript, where a long one can be scrolled.
func (f *form) heading() entry {
	q := f.question
	return entry{typed, fmt.Sprintf("%s asks: %s %s", cmp.Or(q.Server, "The chat"), q.Message, q.URL)}
}

func (f *form) press(msg tea.Msg, key string) {
	onButtons := f.focus == len(f.fields)
	switch {
	case key == "esc":
		f.answered = true
		f.question.Cancel()
	case key == "enter" && onButtons && f.decline:
		f.answered = true
		f.question.Decline()
	case key == "enter" && onButtons, key == "ctrl+s":
		f.accept()
	case key == "enter" || key == "tab" || key == "down":
		f.focus = min(f.focus+1, len(f.fields))
	case key == "shift+tab" || key == "up":
		f.focus = max(f.focus-1, 0)
	case !onButtons:
		f.inputs[f.focus], _ = f.inputs[f.focus].Update(msg)
	case key == "left" || key == "right":
		f.decline = key == "right"
	}
}

// accept leaves out the empty fields. Accept gives those their defaults, and
// keeps the question open if the answer does not fit its schema.
func (f *form) accept() {
	f.problem = nil
	f.fieldProblems = map[string]string{}
	content := map[string]json.RawMessage{}
	for i, field := range f.fields {
		text := f.inputs[i].Value()
		if text == "" {
			continue
		}
		value, err := field.Value(text)
		if err != nil {
			f.fieldProblems[field.Name] = err.Error()
		}
		content[field.Name] = value
	}
	if f.focusOnProblem() {
		return
	}

	err := f.question.Accept(content)
	f.answered = err == nil
	if invalid, ok := errors.AsType[*commands.FormError](err); ok {
		f.fieldProblems = invalid.Fields
	}
	if !f.focusOnProblem() {
		f.problem = err
	}
}

// focusOnProblem goes to the first field that has a problem, and reports whether there is one.
func (f *form) focusOnProblem() bool {
	for i, field := range f.fields {
		if f.fieldProblems[field.Name] != "" {
			f.focus = i
			return true
		}
	}
	return false
}

func (f *form) view(width int) string {
	buttons := "  Accept    Decline"
	var view string
	switch {
	case f.focus < len(f.fields):
		view = f.fieldView(width) + "\n"
	case f.decline:
		buttons = "  Accept  > Decline"
	default:
		buttons = "> Accept    Decline"
	}
	if f.problem != nil {
		view += wrong.Width(width).Render(commands.PrintableLine(f.problem.Error())) + "\n"
	}
	return view + buttons + faint.Render("    Enter goes on, Up goes back, Esc cancels")
}

func (f *form) fieldView(width int) string {
	field, input := f.fields[f.focus], f.inputs[f.focus]
	label := commands.PrintableLine(cmp.Or(field.Title, field.Name))
	if field.Required {
		label += " *"
	}
	hint := commands.PrintableLine(strings.TrimSpace(field.Description + " (" + field.Summary() + ")"))
	input.SetWidth(width - 3)
	lines := []string{
		fmt.Sprintf("> %s (%d of %d)", label, f.focus+1, len(f.fields)),
		faint.Width(width).MaxHeight(4).Render(hint),
		input.View(),
	}
	if problem := f.fieldProblems[field.Name]; problem != "" {
		lines = append(lines, wrong.Width(width).Render(commands.PrintableLine(problem)))
	}
	return strings.Join(lines, "\n")
}
