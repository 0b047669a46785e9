package journal

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/output"
)

func TestAFloodOfOutputIsBoundedAndLeavesTheCrashAndOtherServers(t *testing.T) {
	var logs Logs
	log := zap.New(logs.Core())
	log.Debug("stderr", output.Field(output.Stderr), zap.String("server", "quiet"), zap.String("text", "hello"))
	log.Warn("server restarting", zap.String("server", "loud"))
	for range 200 {
		log.Debug("stderr", output.Field(output.Stderr), zap.String("server", "loud"), zap.String("text", strings.Repeat("x", 2*maxLineBytes)))
	}

	lines, _, _ := logs.After("loud", 0)
	total := 0
	for _, line := range lines {
		total += len(line.Text)
	}
	if total > 2*maxLogBytes || len(lines) < 2 || lines[0].Text != "restarting" {
		t.Errorf("%d lines of %d bytes are kept, beginning with %.20q", len(lines), total, lines[0].Text)
	}
	if lines, _, _ := logs.After("quiet", 0); len(lines) != 1 {
		t.Errorf("the other server has %v", lines)
	}
}

func TestOutputIsToldByItsFieldAndNotByItsMessage(t *testing.T) {
	var logs Logs
	log := zap.New(logs.Core()).With(zap.String("server", "a"))
	log.Debug("reworded", output.Field(output.Noise), zap.String("text", "banner"))
	log.Debug("stderr", zap.String("text", "a detail of the runtime's"))

	lines, _, _ := logs.After("a", 0)
	if len(lines) != 1 || lines[0].Kind != Noise || lines[0].Text != "banner" {
		t.Errorf("it kept %v", lines)
	}
}

func TestAFollowerGetsEachLineOnce(t *testing.T) {
	var logs Logs
	logs.add("a", Line{Text: "old"})
	_, position, changed := logs.After("a", 0)
	logs.add("a", Line{Kind: State, Text: "new"})
	<-changed
	if lines, _, _ := logs.After("a", position); len(lines) != 1 || lines[0].Text != "new" {
		t.Errorf("it got %v", lines)
	}
}

func TestHistoryKeepsTheLatestCallsWithinItsBounds(t *testing.T) {
	for _, size := range []int{1, 10 * MaxPayload} {
		var history History
		result := commands.NewResult(json.RawMessage(`{"x":"` + strings.Repeat("x", size) + `"}`))
		watch := history.Middleware(func(context.Context) string { return "me" })
		call := watch(func(context.Context, string, json.RawMessage, ...commands.CallOption) (*commands.Result, error) {
			return result, nil
		})
		for i := range 3 * maxCalls {
			_, _ = call(t.Context(), strconv.Itoa(i), nil)
		}

		calls, total := history.Latest(10*maxCalls), 0
		for _, c := range calls {
			total += len(c.Result)
		}
		if len(calls) > maxCalls || len(calls) < maxCalls/4 || total > maxHistoryBytes || calls[len(calls)-1].Tool != strconv.Itoa(3*maxCalls-1) {
			t.Errorf("of results of %d bytes, %d are kept with %d bytes", size, len(calls), total)
		}
	}
}
