package cli

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/journal"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history", Short: "Show the latest calls in the daemon, or in a serve --http", Args: takes(0, 0)}
	limit := cmd.Flags().UintP("limit", "n", 50, "show the last `N` calls")
	full := cmd.Flags().Bool("full", false, "also show each call's arguments and result")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		req := control.Request{Op: control.History, Limit: int(min(*limit, math.MaxInt32)), Payloads: *full}
		replies, err := a.askRunning(cmd.Context(), req, nil)
		if err != nil {
			return a.needsRunning(err)
		}
		var calls []journal.Call
		for _, reply := range replies {
			calls = append(calls, reply.Calls...)
		}
		slices.SortStableFunc(calls, func(a, b journal.Call) int { return a.Time.Compare(b.Time) })
		calls = calls[max(0, len(calls)-req.Limit):]
		switch {
		case a.json:
			return a.out.json(map[string][]pastCall{"calls": append([]pastCall{}, collect(calls, describeCall)...)})
		case len(calls) == 0:
			a.note("There have been no calls.")
		default:
			a.printCalls(calls)
		}
		return nil
	}
	return cmd
}

func (a *app) printCalls(calls []journal.Call) {
	rows := [][]string{collect([]string{"TIME", "TOOL", "OUTCOME", "TOOK", "CLIENT"}, func(title string) string { return a.out.paint(faint, title) })}
	for _, c := range calls {
		took := c.Took.Round(100 * time.Microsecond).String()
		rows = append(rows, []string{clockTime(c.Time, time.Now()), text.Line(c.Tool), string(c.Outcome), took, text.Line(c.Client)})
	}
	lines := columns(rows)
	a.out.printf("%s\n", lines[0])
	for i, c := range calls {
		a.out.printf("%s\n", lines[i+1])
		for _, detail := range [][2]string{{"arguments", c.Arguments}, {"result", c.Result}, {"error", c.Error}} {
			if detail[1] != "" {
				a.out.printf("  %s %s\n", a.out.paint(faint, detail[0]+":"), text.Line(detail[1]))
			}
		}
	}
}

type pastCall struct {
	Time       time.Time        `json:"time"`
	DurationMS float64          `json:"duration_ms"`
	Client     string           `json:"client"`
	Tool       string           `json:"tool"`
	Outcome    commands.Outcome `json:"outcome"`
	Error      string           `json:"error,omitempty"`
	Arguments  json.RawMessage  `json:"arguments,omitempty"`
	Result     json.RawMessage  `json:"result,omitempty"`
}

func describeCall(c journal.Call) pastCall {
	return pastCall{c.Time, float64(c.Took.Microseconds()) / 1000, c.Client, c.Tool, c.Outcome, c.Error, asJSON(c.Arguments), asJSON(c.Result)}
}

// asJSON makes a string of a payload that was cut.
func asJSON(payload string) json.RawMessage {
	if payload == "" || json.Valid([]byte(payload)) {
		return json.RawMessage(payload)
	}
	return jsonx.Quote(payload)
}
