package form

import (
	"encoding/json"
	"errors"
	"slices"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/params"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// field is a line of text or, if it has options, a choice.
type field struct {
	commands.Field
	problem error

	input  textinput.Model
	preset string // how the default is shown

	options []commands.Choice
	picked  []bool
	cursor  int
	many    bool
}

func newField(spec commands.Field) *field {
	f := &field{Field: spec, options: spec.Choices}
	defaults := []json.RawMessage{spec.Default}
	switch {
	case len(f.options) > 0:
	case spec.Is("boolean"):
		f.options = []commands.Choice{{Value: []byte("true"), Label: "yes"}, {Value: []byte("false"), Label: "no"}}
	case spec.Items != nil && len(spec.Items.Choices) > 0:
		f.options, f.many, defaults = spec.Items.Choices, true, params.Elements(spec.Default)
	default:
		f.preset = text.Line(jsonx.Text(spec.Default))
		f.input = newInput()
		f.input.SetValue(f.preset)
		if spec.Format == "password" {
			f.input.EchoMode = textinput.EchoPassword
		}
	}
	f.picked = make([]bool, len(f.options))
	for i, option := range f.options {
		f.picked[i] = slices.ContainsFunc(defaults, func(d json.RawMessage) bool { return d != nil && jsonx.Text(d) == jsonx.Text(option.Value) })
	}
	f.cursor = max(0, slices.Index(f.picked, true))
	return f
}

// newInput returns a focused line of text with no prompt, whose cursor needs no timer.
func newInput() textinput.Model {
	input := textinput.New()
	input.Prompt = ""
	input.SetStyles(textinput.Styles{Focused: textinput.StyleState{Placeholder: faint}})
	input.Focus()
	return input
}

func (f *field) update(msg tea.Msg, key string) {
	f.problem = nil
	if len(f.options) == 0 {
		f.input, _ = f.input.Update(msg)
		return
	}
	yesOrNo := f.Is("boolean") && len(f.Choices) == 0
	switch {
	case key == "left":
		f.moveCursor(-1)
	case key == "right":
		f.moveCursor(1)
	case key == "space" && (f.many || f.mayBeUnset()):
		f.picked[f.cursor] = !f.picked[f.cursor]
		return
	case key == "space":
	case yesOrNo && key == "y":
		f.cursor = 0
	case yesOrNo && key == "n":
		f.cursor = 1
	default:
		return
	}
	if !f.many {
		clear(f.picked)
		f.picked[f.cursor] = true
	}
}

// moveCursor goes to a neighbouring option. In a single choice with nothing
// picked it stays, so that the first arrow key picks the option under it.
func (f *field) moveCursor(by int) {
	if f.many || slices.Contains(f.picked, true) {
		f.cursor = (f.cursor + by + len(f.options)) % len(f.options)
	}
}

// mayBeUnset is false for a field with a default, which would take the place of a missing value.
func (f *field) mayBeUnset() bool { return !f.Required && f.Default == nil }

// value returns the field's JSON, or nil if it is left out.
func (f *field) value() (json.RawMessage, error) {
	var picked []json.RawMessage
	for i, option := range f.options {
		if f.picked[i] {
			picked = append(picked, option.Value)
		}
	}
	typed := f.input.Value()
	switch {
	case f.many && (len(picked) > 0 || !f.mayBeUnset()):
		return jsonx.Array(picked), nil
	case len(picked) > 0:
		return picked[0], nil
	case typed == f.preset || typed == "" && !f.Is("string"):
		return f.Default, nil
	default:
		return f.Value(typed)
	}
}

// check returns the value if it is good, and otherwise notes why not.
func (f *field) check() (json.RawMessage, bool) {
	value, err := f.value()
	if err == nil && value == nil && f.Required {
		err = errors.New("this needs an answer")
	}
	compiled, broken := schema.CompileForm(f.Schema)
	if err == nil && value != nil && broken == nil {
		err = compiled.Validate(value)
	}
	f.problem = err
	return value, err == nil
}
