package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"charm.land/bubbles/v2/textinput"
	"charm.land/bubbles/v2/viewport"
	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/form"
	"github.com/mcpvisor/mcpvisor/internal/text"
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
	doing string
	done  struct{ err error }
)

type ui struct {
	ctx     context.Context
	session *session
	size    tea.WindowSizeMsg

	entries    []entry
	paragraphs []string // the entries, laid out
	transcript viewport.Model
	servers    map[string]commands.State
	forms      []*form.Form // the first is shown
	input      textinput.Model
	doing      doing
	stop       context.CancelFunc // set while a line is being done
}

func newUI(ctx context.Context, s *session) *ui {
	u := &ui{ctx: ctx, session: s, transcript: viewport.New(), servers: map[string]commands.State{}, input: form.NewInput()}
	u.input.Prompt, u.input.ShowSuggestions = "> ", true
	u.add(entry{faint, help})
	return u
}

func (u *ui) Init() tea.Cmd { return nil }

func (u *ui) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	switch msg := msg.(type) {
	case commands.StatusChange:
		if u.servers[msg.Server] = msg.State; msg.State != msg.From && msg.Cause != nil {
			u.add(entry{faint, describe(msg.Status)})
		}
	case commands.ToolsChange:
		suggestions := []string{"/tools", "/restart ", "/login "}
		for _, name := range u.session.toolNames() {
			suggestions = append(suggestions, "/tool "+name+" ")
		}
		u.input.SetSuggestions(suggestions)
	case *commands.Elicitation:
		f := form.New(msg)
		u.forms, cmd = append(u.forms, f), f.Ended
	case form.EndedMsg:
		if u.forms = slices.DeleteFunc(u.forms, func(f *form.Form) bool { return f == msg.Form }); !msg.Form.Answered() {
			u.add(entry{faint, "The question was withdrawn."})
		}
	case entry:
		u.add(msg)
	case doing:
		u.doing = msg
	case done:
		u.stop()
		if u.stop = nil; msg.err != nil {
			u.add(entry{wrong, msg.err.Error()})
		}
	case tea.WindowSizeMsg:
		u.size = msg
		u.input.SetWidth(msg.Width - 3)
		u.transcript.SetWidth(msg.Width)
		entries := u.entries
		u.entries, u.paragraphs = nil, nil
		u.add(entries...)
	case tea.KeyPressMsg:
		cmd = u.press(msg, msg.String())
	case tea.PasteMsg:
		cmd = u.press(msg, "")
	}
	return u, cmd
}

func describe(s commands.Status) string {
	if s.Cause != nil {
		return text.Line(fmt.Sprintf("%s: %s (%v)", s.Server, s.State, s.Cause))
	}
	return text.Line(fmt.Sprintf("%s: %s", s.Server, s.State))
}

func (u *ui) press(msg tea.Msg, key string) (cmd tea.Cmd) {
	switch line := strings.TrimSpace(u.input.Value()); {
	case key == "ctrl+c":
		return tea.Quit
	case len(u.forms) > 0:
		u.forms[0].Update(msg)
	case key == "pgup" || key == "pgdown":
		u.transcript, cmd = u.transcript.Update(msg)
	case key == "esc" && u.stop != nil:
		u.stop()
	case key == "enter" && u.stop == nil && line != "":
		u.input.Reset()
		u.input.SetSuggestions(u.input.AvailableSuggestions()) // drops the last match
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

// add appends to the transcript, of which the last 200 entries are kept.
func (u *ui) add(entries ...entry) {
	for _, e := range entries {
		old := max(0, len(u.entries)-199)
		u.entries = append(u.entries[old:], e)
		u.paragraphs = append(u.paragraphs[old:], e.style.Width(u.size.Width).Render(text.Block(e.text)))
	}
	following := u.transcript.AtBottom()
	if u.transcript.SetContent(strings.Join(u.paragraphs, "\n")); following {
		u.transcript.GotoBottom()
	}
}

func (u *ui) View() tea.View {
	var servers []string
	for _, name := range slices.Sorted(maps.Keys(u.servers)) {
		servers = append(servers, text.Line(name)+" "+states[u.servers[name]].Render(string(u.servers[name])))
	}
	status := plain.Width(u.size.Width).Render(strings.Join(servers, " · "))
	lower := u.input.View()
	if len(u.forms) > 0 {
		lower = u.forms[0].View(u.size.Width, u.size.Height-lipgloss.Height(status)-2)
	} else if u.stop != nil {
		lower = faint.Render("Esc stops it: "+text.Line(string(u.doing))) + "\n" + lower
	}
	lower = faint.Render(strings.Repeat("─", u.size.Width)) + "\n" + lower + "\n" + status

	following := u.transcript.AtBottom()
	if u.transcript.SetHeight(u.size.Height - lipgloss.Height(lower)); following {
		u.transcript.GotoBottom()
	}
	view := tea.NewView(u.transcript.View() + "\n" + lower)
	view.AltScreen = true
	return view
}
