package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestUnknownResultTypeIsAnError(t *testing.T) {
	inBothEras(t, func(t *testing.T, s testserver.Script) {
		p := connect(t, testserver.Entry("s", s), client.Options{})
		_, err := p.call(t.Context(), "raw", rawResult(`{"taskId":"7", "resultType" : "task"}`))
		if !errors.Is(err, commands.ErrOutcomeUnknown) || !strings.Contains(err.Error(), `"task"`) {
			t.Errorf("the call gave %v", err)
		}
		// Deeper down, the same key is the tool's own data.
		const nested = `{"content":[{"type":"text","text":"ok"}],"structuredContent":{"resultType":"vector"}}`
		if got := p.mustCall("raw", rawResult(nested)); got != "ok" {
			t.Errorf("got %q", got)
		}
	})
}

func TestNewLimitsHoldOnALiveSession(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	p := connect(t, entry, client.Options{})
	p.mustCall("big", `{"bytes":10000}`)
	entry.Limits.MessageBytes = 5000
	p.Configure(entry)
	if _, err := p.call(t.Context(), "big", `{"bytes":10000}`); !errors.Is(err, commands.ErrTooLarge) {
		t.Errorf("the call gave %v", err)
	}
}
