package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const redrawEvery = 250 * time.Millisecond

// watch supervises the servers until it is told to stop.
func (a *app) watch(ctx context.Context, servers []config.Server) error {
	rt, err := a.spawn(ctx, servers, live)
	if err != nil {
		return err
	}
	defer a.close(rt)
	if !a.canDraw() {
		return a.logChanges(ctx, rt)
	}
	return a.draw(ctx, &dashboard{app: a, statuses: rt.Statuses, keys: "q stops the servers and quits"})
}

func (a *app) canDraw() bool {
	logsOverIt := a.verbose && a.err.terminal
	return !a.json && a.out.dynamic && hasKeyboard() && !logsOverIt
}

func (a *app) draw(ctx context.Context, d *dashboard) error {
	program := tea.NewProgram(d, tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, program.Quit)()
	if _, err := program.Run(); err != nil {
		return err
	}
	return ctx.Err()
}

// logChanges prints a line for each change, until a signal or a failed write.
func (a *app) logChanges(ctx context.Context, rt *supervisor.Runtime) error {
	last := map[string]string{}
	for change := range rt.WatchStatus(ctx) {
		line := describeChange(change.Status)
		if line != last[change.Server] {
			if err := a.printChange(change.Status, line); err != nil {
				return err
			}
		}
		last[change.Server] = line
	}
	return ctx.Err()
}

func (a *app) printChange(s commands.Status, line string) error {
	if a.json {
		return cmp.Or(a.out.json(statusDocument([]commands.Status{s})), a.out.err)
	}
	if s.Usage != nil { // it is no part of line, since it changes all the time
		line += fmt.Sprintf(" (%s)", describeUsage(s.Usage))
	}
	a.out.printf("%s %s\n", time.Now().Format(time.TimeOnly), line)
	return a.out.err
}

func describeUsage(u *commands.Usage) string {
	cells := usageCells(u)
	return fmt.Sprintf("memory %s, CPU %s, processes %s", cells[0], cells[1], cells[2])
}

func describeChange(s commands.Status) string {
	line := fmt.Sprintf("%s %s", text.Line(s.Server), s.State)
	if s.State == commands.Connected {
		line += ", " + count(s.Tools, "tool")
	}
	if s.Restarts > 0 {
		line += ", " + count(s.Restarts, "restart")
	}
	if s.Cause != nil {
		line += ": " + causeOf(s)
		if len(s.Stderr) > 0 {
			line += " | " + strings.TrimLeft(stderrOf(s).Reason(), " |")
		}
	}
	return line
}

// dashboard redraws the table on a timer, since its times move without any change.
type dashboard struct {
	*app
	statuses    func() []commands.Status
	keys        string
	height, top int
}

type redraw struct{}

func (d *dashboard) Init() tea.Cmd {
	return tea.Tick(redrawEvery, func(time.Time) tea.Msg { return redraw{} })
}

func (d *dashboard) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case redraw:
		return d, d.Init()
	case tea.WindowSizeMsg:
		d.height = msg.Height
	case tea.KeyPressMsg:
		switch msg.String() {
		case "up":
			d.top--
		case "down":
			d.top++
		case "ctrl+c":
			d.interrupt()
		case "q", "esc":
			return d, tea.Quit
		}
	}
	return d, nil
}

func (d *dashboard) View() tea.View {
	lines := strings.Split(strings.TrimSuffix(d.statusTable(d.statuses(), true), "\n"), "\n")
	keys := d.keys
	if room := max(1, d.height-2); len(lines) > room {
		d.top = max(0, min(d.top, len(lines)-room))
		lines, keys = lines[d.top:d.top+room], "↑↓ scroll · "+keys
	}
	view := tea.NewView(strings.Join(lines, "\n") + "\n\n" + d.out.paint(faint, keys))
	view.AltScreen = true
	return view
}
