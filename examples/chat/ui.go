package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"charm.land/bubbles/v2/textinput"
	"charm.land/bubbles/v2/viewport"
	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"github.com/mcpvisor/mcpvisor/commands"
)

var (
	plain  = lipgloss.NewStyle()
	faint  = plain.Faint(true)
	typed  = plain.Bold(true).MarginTop(1)
	result = plain.PaddingLeft(2)
	wrong  = result.Foreground(lipgloss.Red)
	states = map[commands.State]lipgloss.Style{
		commands.Connected: plain.Foreground(lipgloss.Green), commands.Failed: plain.Foreground(lipgloss.Red),
		commands.Starting: plain.Foreground(lipgloss.Yellow), commands.Restarting: plain.Foreground(lipgloss.Yellow),
	}
)

// What a session sends to the UI.
type (
	entry struct { // a paragraph of the transcript
		style lipgloss.Style
		text  string
	}
	modelText string // the next piece of the model's answer
	doing     string
	done      struct{ err error }
)

type ui struct {
	ctx     context.Context
	session *session
	size    tea.WindowSizeMsg

	entries    []entry
	paragraphs []string // the entries, laid out
	answering  bool     // the last entry is the model's, and may grow
	transcript viewport.Model
	servers    map[string]commands.State
	forms      []*form // the first is shown
	input      textinput.Model
	history    history
	doing      doing
	stop       context.CancelFunc // set while a line is being done
}

func newUI(ctx context.Context, s *session) *ui {
	u := &ui{ctx: ctx, session: s, transcript: viewport.New(), servers: map[string]commands.State{}, input: newInput()}
	u.input.Prompt, u.input.ShowSuggestions = "> ", true
	u.add(entry{faint, help})
	return u
}

func newInput() textinput.Model {
	input := textinput.New()
	input.Prompt = "  "
	input.SetStyles(textinput.Styles{Focused: textinput.StyleState{Suggestion: faint}})
	input.Focus()
	return input
}

func (u *ui) Init() tea.Cmd { return nil }

func (u *ui) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	switch msg := msg.(type) {
	case commands.StatusChange:
		u.servers[msg.Server] = msg.State
		if msg.State != msg.From && msg.Cause != nil {
			u.add(entry{faint, describe(msg.Status)})
		}
	case commands.ToolsChange:
		suggestions := []string{"/tools", "/restart ", "/login "}
		for _, name := range u.session.toolNames() {
			suggestions = append(suggestions, "/tool "+name+" ")
		}
		u.input.SetSuggestions(suggestions)
	case *commands.Elicitation:
		cmd = u.openForm(newForm(msg))
	case formEnded:
		u.closeForm(msg.form)
	case entry:
		u.add(msg)
	case modelText:
		u.extendAnswer(string(msg))
	case doing:
		u.doing = msg
	case done:
		u.stop()
		u.stop = nil
		if errors.Is(msg.err, context.Canceled) {
			u.add(entry{faint, "Stopped."})
		} else if msg.err != nil {
			u.add(entry{wrong, msg.err.Error()})
		}
	case tea.WindowSizeMsg:
		u.size = msg
		u.input.SetWidth(msg.Width - 3)
		u.transcript.SetWidth(msg.Width)
		for i, e := range u.entries {
			u.paragraphs[i] = u.layOut(e)
		}
		u.showParagraphs()
	case tea.KeyPressMsg:
		cmd = u.press(msg, msg.String())
	case tea.PasteMsg:
		cmd = u.press(msg, "")
	}
	return u, cmd
}

func (u *ui) openForm(f *form) tea.Cmd {
	u.forms = append(u.forms, f)
	if len(u.forms) == 1 {
		u.showFirstForm()
	}
	return f.awaitEnd
}

func (u *ui) closeForm(f *form) {
	i := slices.Index(u.forms, f)
	u.forms = slices.Delete(u.forms, i, i+1)
	if i > 0 { // it was never shown
		return
	}
	if !f.answered {
		u.add(entry{faint, "The question was withdrawn."})
	}
	if len(u.forms) > 0 {
		u.showFirstForm()
	}
}

func (u *ui) showFirstForm() {
	u.add(u.forms[0].heading())
	u.transcript.GotoBottom()
}

func describe(s commands.Status) string {
	if s.Cause != nil {
		return commands.PrintableLine(fmt.Sprintf("%s: %s (%v)", s.Server, s.State, s.Cause))
	}
	return commands.PrintableLine(fmt.Sprintf("%s: %s", s.Server, s.State))
}

func (u *ui) press(msg tea.Msg, key string) (cmd tea.Cmd) {
	line := strings.TrimSpace(u.input.Value())
	switch {
	case key == "ctrl+c":
		return tea.Quit
	case key == "pgup" || key == "pgdown":
		u.transcript, cmd = u.transcript.Update(msg)
	case len(u.forms) > 0:
		u.forms[0].press(msg, key)
	case key == "esc" && u.stop != nil:
		u.stop()
	case key == "up":
		u.setInput(u.history.older(u.input.Value()))
	case key == "down":
		u.setInput(u.history.newer(u.input.Value()))
	case key == "enter" && u.stop == nil && line != "":
		u.history.add(line)
		u.setInput("")
		u.add(entry{typed, "> " + line})
		u.transcript.GotoBottom()
		ctx, stop := context.WithCancel(u.ctx)
		u.stop, u.doing = stop, doing(line)
		return func() tea.Msg { return done{u.session.do(ctx, line)} }
	default:
		u.input, cmd = u.input.Update(msg)
	}
	return cmd
}

func (u *ui) setInput(line string) {
	u.input.SetValue(line)
	u.input.CursorEnd()
	u.input.SetSuggestions(u.input.AvailableSuggestions()) // drops the last match
}

// add appends to the transcript, of which the last 200 entries are kept.
func (u *ui) add(e entry) {
	old := max(0, len(u.entries)-199)
	u.entries = append(u.entries[old:], e)
	u.paragraphs = append(u.paragraphs[old:], u.layOut(e))
	u.answering = false
	u.showParagraphs()
}

func (u *ui) extendAnswer(text string) {
	if !u.answering {
		u.add(entry{plain, ""})
		u.answering = true
	}
	last := len(u.entries) - 1
	u.entries[last].text += text
	u.paragraphs[last] = u.layOut(u.entries[last])
	u.showParagraphs()
}

func (u *ui) layOut(e entry) string {
	return e.style.Width(u.size.Width).Render(commands.Printable(e.text))
}

func (u *ui) showParagraphs() {
	following := u.transcript.AtBottom()
	u.transcript.SetContent(strings.Join(u.paragraphs, "\n"))
	if following {
		u.transcript.GotoBottom()
	}
}

func (u *ui) View() tea.View {
	var servers []string
	for _, name := range slices.Sorted(maps.Keys(u.servers)) {
		servers = append(servers, commands.PrintableLine(name)+" "+states[u.servers[name]].Render(string(u.servers[name])))
	}
	status := plain.Width(u.size.Width).Render(strings.Join(servers, " · "))
	lower := u.input.View()
	if len(u.forms) > 0 {
		lower = u.forms[0].view(u.size.Width)
	} else if u.stop != nil {
		lower = faint.Render("Esc stops it: "+commands.PrintableLine(string(u.doing))) + "\n" + lower
	}
	lower = faint.Render(strings.Repeat("─", u.size.Width)) + "\n" + lower + "\n" + status

	following := u.transcript.AtBottom()
	u.transcript.SetHeight(u.size.Height - lipgloss.Height(lower))
	if following {
		u.transcript.GotoBottom()
	}
	view := tea.NewView(u.transcript.View() + "\n" + lower)
	view.AltScreen = true
	return view
}
