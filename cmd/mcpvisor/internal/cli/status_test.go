package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestAStatusTellsHowTheLastInstanceEnded(t *testing.T) {
	at := time.Date(2026, 3, 4, 10, 20, 30, 0, time.Local)
	for want, end := range map[string]*commands.End{
		"":                                    nil,
		"instance 2 ended at 10:20:30 (idle)": {Instance: 2, Time: at, Reason: commands.EndedByIdleness},
		"instance 2; instance 1 ended at 10:20:30 (failure, exit code 3)":    {Instance: 1, Time: at, Reason: commands.EndedByFailure, Exit: &commands.Exit{Code: 3}},
		"instance 2; instance 1 ended at 10:20:30 (failure, signal SIGKILL)": {Instance: 1, Time: at, Reason: commands.EndedByFailure, Exit: &commands.Exit{Code: -1, Signal: "SIGKILL"}},
	} {
		status := commands.Status{Instance: 2, LastEnd: end}
		if got := describeInstance(status, at); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := describeInstance(status, at.AddDate(0, 0, 1)); end != nil && !strings.Contains(got, "2026-03-04 10:20:30") {
			t.Errorf("a day later, got %q", got)
		}
		document, err := json.Marshal(statusDocument([]commands.Status{status}))
		if err != nil || !strings.Contains(string(document), `"instance":2`) || strings.Contains(string(document), `"last_end":{`) != (end != nil) {
			t.Errorf("got %s and %v", document, err)
		}
	}
}
