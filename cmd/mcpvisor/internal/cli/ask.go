package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/form"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// canAsk reports whether a person is there to see a form and type in it.
func (a *app) canAsk() bool { return a.err.dynamic && hasKeyboard() }

func hasKeyboard() bool {
	in, out, err := tea.OpenTTY()
	if err == nil {
		_, _ = in.Close(), out.Close()
	}
	return err == nil
}

// ask shows a form, one at a time, and always ends its question.
func (a *app) ask(ctx context.Context, question *commands.Elicitation) (err error) {
	defer question.Cancel()
	a.activity.pause(func() {
		err = form.Run(ctx, question, a.err.file)
		if err != nil && ctx.Err() == nil && !errors.Is(err, form.ErrInterrupted) {
			a.complain(err, nil)
		}
	})
	if errors.Is(err, form.ErrInterrupted) {
		a.interrupt()
	}
	return cmp.Or(ctx.Err(), err)
}

// presetInput returns an input's value from the environment.
func presetInput(in config.Input) (string, error) { return inputFrom(os.LookupEnv, in) }

func inputFrom(lookup func(string) (string, bool), in config.Input) (string, error) {
	if value, ok := lookup(inputVariable(in)); ok {
		return value, nil
	}
	return "", fmt.Errorf("there is no terminal to ask on; set %s", inputVariable(in))
}

func inputVariable(in config.Input) string {
	return "MCPVISOR_INPUT_" + regexp.MustCompile(`\W`).ReplaceAllString(strings.ToUpper(in.ID), "_")
}

func (a *app) askInput(ctx context.Context, in config.Input) (string, error) {
	field := struct {
		Type    string   `json:"type"`
		Title   string   `json:"title"`
		Format  string   `json:"format,omitempty"`
		Default string   `json:"default,omitempty"`
		Enum    []string `json:"enum,omitempty"`
	}{Type: "string", Title: in.ID, Default: in.Default, Enum: in.Options}
	if in.Password {
		field.Format = "password"
	}
	encoded, _ := json.Marshal(field) // strings always encode
	question := commands.NewElicitation(commands.Question{
		Server: "The config", Message: in.Description,
		Schema: fmt.Appendf(nil, `{"type":"object","properties":{"value":%s}}`, encoded),
	})
	if err := a.ask(ctx, question); err != nil {
		return "", err
	}
	var content struct{ Value string }
	if json.Unmarshal(question.Answer().Content, &content) != nil {
		return "", errors.New("no value was given")
	}
	a.answered = append(a.answered, inputVariable(in)+"="+content.Value)
	return content.Value, nil
}
