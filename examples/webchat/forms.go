package main

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
)

// form is an open question, as the page draws it. Every value is text, since
// JavaScript would round a large number.
type form struct {
	ID      string      `json:"id"`
	Server  string      `json:"server"`
	Message string      `json:"message"`
	URL     string      `json:"url"`
	Login   bool        `json:"login"`
	Fields  []formField `json:"fields"`
}

type formField struct {
	Name     string   `json:"name"`
	Label    string   `json:"label"`
	Hint     string   `json:"hint"`
	Choices  []choice `json:"choices"`
	Multiple bool     `json:"multiple"` // several choices may be picked
}

type choice struct {
	Value string `json:"value"`
	Label string `json:"label"`
}

// watchQuestions wakes the user's pages when a question opens or ends. The runtime keeps the questions.
func (u *user) watchQuestions(questions <-chan *commands.Elicitation) {
	for {
		select {
		case question := <-questions:
			u.transcript.wake()
			u.goroutines.Go(func() {
				select {
				case <-question.Done():
					u.transcript.wake()
				case <-u.ctx.Done():
				}
			})
		case <-u.ctx.Done():
			return
		}
	}
}

func (u *user) forms() []form {
	forms := []form{}
	for _, q := range u.view.Questions() {
		f := form{ID: q.ID, Server: q.Server, Message: q.Message, URL: q.URL, Login: q.Login, Fields: []formField{}}
		for _, field := range q.Fields() {
			f.Fields = append(f.Fields, newFormField(field))
		}
		forms = append(forms, f)
	}
	return forms
}

func newFormField(field commands.Field) formField {
	f := formField{
		Name:  field.Name,
		Label: cmp.Or(field.Title, field.Name),
		Hint:  strings.TrimSpace(field.Description + " (" + field.Summary() + ")"),
	}
	switch {
	case len(field.Choices) > 0:
		f.Choices = choicesOf(field)
	case field.Items != nil && len(field.Items.Choices) > 0:
		f.Choices = choicesOf(*field.Items)
		f.Multiple = true
	case field.Is("boolean"):
		f.Choices = []choice{{"true", "yes"}, {"false", "no"}}
	}
	return f
}

func choicesOf(field commands.Field) (choices []choice) {
	for _, c := range field.Choices {
		text := string(c.Value)
		_ = json.Unmarshal(c.Value, &text) // a string loses its quotes, and any other value stays as it is
		choices = append(choices, choice{text, c.Label})
	}
	return choices
}
