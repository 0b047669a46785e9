package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		ValidArgsFunction: a.completeServers,
		Use:               "status [SERVER...]",
		Short:             "Show each server's state and why",
		Long: `Show each server's state and why. If the daemon or a serve --http runs for the
config, these are its instances. Otherwise the servers are started to find out.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.liveStatus(cmd.Context(), args, watch); !errors.Is(err, control.ErrAbsent) {
				return err
			}
			servers, err := a.load(cmd.Context(), a.named(args...))
			if err != nil {
				return err
			}
			if watch {
				return a.watch(cmd.Context(), servers)
			}
			return a.runAlone(cmd.Context(), servers, live, func(rt *supervisor.Runtime) error {
				return a.printStatus(rt.Statuses(), false)
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep the servers running, and show each change")
	return cmd
}

// printStatus prints the statuses. ongoing says that the servers outlast this command, so
// the table shows their uptime, process and restarts in place of their transport and versions.
func (a *app) printStatus(all []commands.Status, ongoing bool) error {
	switch {
	case a.json:
		if err := a.out.json(statusDocument(all)); err != nil {
			return err
		}
	case len(all) == 0:
		a.noServers()
	default:
		a.out.printf("%s", a.statusTable(all, ongoing))
	}
	down := keep(all, isDown)
	if len(down) == 0 {
		return nil
	}
	err := fmt.Errorf("%d of %s not connected", len(down), count(len(all), "server"))
	return failed(err, a.remedies(down...)...)
}

// statusTable has a row for each server, and under it whatever is wrong.
func (a *app) statusTable(all []commands.Status, ongoing bool) string {
	header := []string{"SERVER", "STATE", "TOOLS", "TRANSPORT", "PROTOCOL", "VERSION"}
	usageColumn := len(header) - 1 // before the version, which can be wide
	if ongoing {
		header = []string{"SERVER", "STATE", "FOR", "TOOLS", "PID", "RESTARTS", "RETRY"}
		usageColumn = len(header)
	}
	measured := slices.ContainsFunc(all, func(s commands.Status) bool { return s.Usage != nil })
	if measured {
		header = slices.Insert(header, usageColumn, "MEMORY", "CPU", "PROCS")
	}
	rows := [][]string{collect(header, func(title string) string { return a.out.paint(faint, title) })}
	for _, s := range all {
		row := []string{text.Line(s.Server), a.out.paint(stateStyle(s), string(s.State))}
		if ongoing {
			row = append(row, brief(time.Since(s.Since).Truncate(time.Second)), number(s.Tools), number(s.PID), number(s.Restarts), nextAttempt(s))
		} else {
			row = append(row, number(s.Tools), string(s.Transport), text.Line(s.Protocol), firstLine(s.Info.Name+" "+s.Info.Version))
		}
		if measured {
			row = slices.Insert(row, usageColumn, usageCells(s.Usage)...)
		}
		rows = append(rows, row)
	}
	var b strings.Builder
	for i, line := range columns(rows) {
		b.WriteString(fit(line, a.out.width()) + "\n")
		if i > 0 { // the first line is the header
			b.WriteString(a.statusNotes(all[i-1]))
		}
	}
	return b.String()
}

// usageCells returns the memory, the CPU time and the processes.
func usageCells(u *commands.Usage) []string {
	if u == nil {
		return []string{"-", "-", "-"}
	}
	precision := 10 * time.Millisecond
	if u.CPU >= time.Minute {
		precision = time.Second
	}
	return []string{text.Size(u.Memory), brief(u.CPU.Round(precision)), number(u.Processes)}
}

func (a *app) statusNotes(s commands.Status) string {
	var b strings.Builder
	if isDown(s) {
		if s.Cause != nil {
			b.WriteString(a.out.wrap("  ", causeOf(s)))
		}
		for _, line := range lastStderr(s) {
			b.WriteString(a.out.wrap("  "+a.out.paint(faint, "| "), line))
		}
	}
	if line := describeOwners(s); line != "" {
		b.WriteString(a.out.wrap("  ", line))
	}
	if line := describeInstance(s, time.Now()); line != "" {
		b.WriteString(a.out.wrap("  ", line))
	}
	for _, p := range s.Spared {
		b.WriteString(a.out.wrap("  ", fmt.Sprintf("left running, as it may be your browser or editor: %s (pid %d)", text.Line(p.Name), p.PID)))
	}
	for _, warning := range s.Warnings {
		b.WriteString(a.out.wrap("  ", a.out.paint(yellow, "warning: ")+text.Line(warning)))
	}
	return b.String()
}

// describeInstance says which instance s is about, and how and when the last one
// ended. It is "" until one has ended.
func describeInstance(s commands.Status, now time.Time) string {
	end := s.LastEnd
	if end == nil {
		return ""
	}
	how := string(end.Reason)
	switch {
	case end.Exit == nil:
	case end.Exit.Signal != "":
		how += ", signal " + end.Exit.Signal
	default:
		how += fmt.Sprintf(", exit code %d", end.Exit.Code)
	}
	ended := fmt.Sprintf("instance %d ended at %s (%s)", end.Instance, clockTime(end.Time, now), how)
	if s.Instance == end.Instance {
		return ended
	}
	return fmt.Sprintf("instance %d; %s", s.Instance, ended)
}

// clockTime leaves out the date if it is today's.
func clockTime(t, now time.Time) string {
	return strings.TrimPrefix(t.In(now.Location()).Format(time.DateTime), now.Format(time.DateOnly)+" ")
}

func stateStyle(s commands.Status) style {
	switch s.State {
	case commands.Connected:
		return green
	case commands.Failed:
		return red
	case commands.Starting, commands.Restarting, commands.NeedsAuth:
		return yellow
	}
	return faint
}

func causeOf(s commands.Status) string {
	if s.Cause == nil {
		return string(s.State)
	}
	return text.Line(s.Cause.Error())
}

func stderrOf(s commands.Status) *text.Tail {
	var tail text.Tail
	for _, line := range s.Stderr {
		tail.Add(line)
	}
	return &tail
}

// lastStderr is as much of a server's stderr as fits under its row.
func lastStderr(s commands.Status) []string { return stderrOf(s).Lines(8) }

func nextAttempt(s commands.Status) string {
	if s.NextAttempt.IsZero() {
		return ""
	}
	return "in " + brief(max(0, time.Until(s.NextAttempt)).Round(time.Second))
}

func number(n int) string {
	if n == 0 {
		return "-"
	}
	return strconv.Itoa(n)
}

// brief is a duration without its trailing zero units.
func brief(d time.Duration) string {
	switch {
	case d > 0 && d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d > 0 && d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	}
	return d.String()
}

type serverStatus struct {
	Name         string                  `json:"name"`
	State        commands.State          `json:"state"`
	Transport    config.Transport        `json:"transport"`
	Since        time.Time               `json:"since"`
	Instance     int                     `json:"instance,omitempty"`
	User         string                  `json:"user,omitempty"`
	Writer       string                  `json:"writer,omitempty"`
	Sessions     []string                `json:"sessions,omitempty"`
	LastEnd      *commands.End           `json:"last_end,omitempty"`
	Cause        string                  `json:"cause,omitempty"`
	Exit         *commands.Exit          `json:"exit,omitempty"`
	Stderr       []string                `json:"stderr,omitempty"`
	PID          int                     `json:"pid,omitempty"`
	Spared       []commands.Process      `json:"spared,omitempty"`
	Usage        *usageStatus            `json:"usage,omitempty"`
	Protocol     string                  `json:"protocol,omitempty"`
	Info         *mcp.Implementation     `json:"info,omitempty"`
	Capabilities *mcp.ServerCapabilities `json:"capabilities,omitempty"`
	Tools        int                     `json:"tools"`
	Restarts     int                     `json:"restarts"`
	NextAttempt  time.Time               `json:"next_attempt,omitzero"`
	Warnings     []string                `json:"warnings,omitempty"`
}

type usageStatus struct {
	MemoryBytes int64   `json:"memory_bytes"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	Processes   int     `json:"processes"`
}

func statusDocument(all []commands.Status) map[string][]serverStatus {
	return map[string][]serverStatus{"servers": collect(all, func(s commands.Status) serverStatus {
		out := serverStatus{
			Name: s.Server, State: s.State, Transport: s.Transport, Since: s.Since, Exit: s.Exit, Stderr: s.Stderr, PID: s.PID,
			Protocol: s.Protocol, Tools: s.Tools, Restarts: s.Restarts, NextAttempt: s.NextAttempt, Warnings: s.Warnings,
			Instance: s.Instance, LastEnd: s.LastEnd, Spared: s.Spared,
			User: s.Owner.User, Writer: s.Owner.Session, Sessions: collect(s.Sessions, describeOwner),
		}
		if s.Cause != nil {
			out.Cause = s.Cause.Error()
		}
		if u := s.Usage; u != nil {
			out.Usage = &usageStatus{MemoryBytes: u.Memory, CPUSeconds: u.CPU.Seconds(), Processes: u.Processes}
		}
		if s.Protocol != "" {
			out.Info, out.Capabilities = &s.Info, &s.Capabilities
		}
		return out
	})}
}
