package form

import (
	"context"
	"errors"
	"io"

	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/commands"
)

// The ways in which [Run] ends without an answer.
var (
	// ErrInterrupted is Ctrl-C. The question is left open.
	ErrInterrupted = errors.New("interrupted")
	ErrWithdrawn   = errors.New("the question was withdrawn")
)

// Run shows a question on out until it ends, and then erases it. Keys come from
// the process's terminal, also if standard input is something else. The end of
// ctx cancels the question. The caller must end one that Run leaves open.
func Run(ctx context.Context, question *commands.Elicitation, out io.Writer) error {
	select {
	case <-question.Done():
		return ErrWithdrawn
	default:
	}
	defer context.AfterFunc(ctx, question.Cancel)()
	p := &program{form: New(question)}
	if _, err := tea.NewProgram(p, tea.WithOutput(out), tea.WithoutSignalHandler()).Run(); err != nil {
		return err
	}
	return p.err
}

type program struct {
	form *Form
	size tea.WindowSizeMsg
	over bool
	err  error
}

func (p *program) Init() tea.Cmd { return p.form.awaitEnd }

func (p *program) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		p.size = msg
	case endedMsg:
		p.over = true
		if !p.form.answered && p.err == nil {
			p.err = ErrWithdrawn
		}
		return p, tea.Quit
	case tea.KeyPressMsg:
		if msg.String() == "ctrl+c" {
			p.over, p.err = true, ErrInterrupted
			return p, tea.Quit
		}
	}
	if !p.over {
		p.form.Update(msg)
	}
	return p, nil
}

func (p *program) View() tea.View {
	if p.over || p.size.Width == 0 {
		return tea.NewView("")
	}
	return tea.NewView(p.form.View(p.size.Width, p.size.Height))
}
