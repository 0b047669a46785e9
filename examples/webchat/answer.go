package main

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/mcpvisor/mcpvisor/commands"
)

type answerRequest struct {
	ID     string
	Action commands.Action
	Values map[string][]string // by field: what was typed, or the choices
}

// answer answers one of the user's own questions. After a *commands.FormError it is still open.
func (u *user) answer(in answerRequest) error {
	content := map[string]json.RawMessage{}
	unreadable := map[string]string{}
	for _, field := range u.fieldsOf(in.ID) {
		typed := in.Values[field.Name]
		if len(typed) == 0 {
			continue // it gets its default
		}
		value, err := valueOf(field, typed)
		if err != nil {
			// The text goes in as it is, to be refused along with the faults of the other fields.
			unreadable[field.Name] = err.Error()
			value, _ = json.Marshal(typed[0])
		}
		content[field.Name] = value
	}
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	err = u.view.Answer(in.ID, commands.Answer{Action: in.Action, Content: encoded})
	if invalid, ok := errors.AsType[*commands.FormError](err); ok && invalid.Fields != nil {
		maps.Copy(invalid.Fields, unreadable) // these are in plainer words than the validator's
	}
	return err
}

func (u *user) fieldsOf(id string) []commands.Field {
	for _, question := range u.view.Questions() {
		if question.ID == id {
			return question.Fields()
		}
	}
	return nil
}

func valueOf(field commands.Field, typed []string) (json.RawMessage, error) {
	if !newFormField(field).Multiple {
		return field.Value(typed[0])
	}
	var items []json.RawMessage
	for _, text := range typed {
		item, err := field.Items.Value(text)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return json.Marshal(items)
}
