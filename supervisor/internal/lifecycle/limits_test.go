package lifecycle_test

import (
	"fmt"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

func TestLimitTranscripts(t *testing.T) {
	const up = `
			0s start: starting hang-up dial
			0s up: connected settle`
	for name, c := range map[string]struct {
		policy     config.RestartPolicy
		transcript string
	}{
		"a replacement is no failure, and so has no backoff and no policy": {config.RestartNever, up + `
			2s measured called: connected
			3s measured over called: restarting excess hang-up dial alarm 33s
			3s up: connected settle
			5s measured far called: restarting excess hang-up dial alarm 35s`},
		"calls in flight end first, even if the usage falls": {transcript: up + `
			2s measured over in-flight: connected holds alarm 7s
			3s measured in-flight: connected holds alarm 7s
			4s calls-ended waiting: restarting excess hang-up dial alarm 34s
			4s up waiting: connected settle`},
		"holds grow, and calls are served between them": {transcript: up + `
			0s measured over in-flight: connected holds alarm 5s
			5s tick over in-flight: connected alarm 25s
			25s tick over in-flight: connected holds alarm 35s
			35s tick over in-flight: connected alarm 1m15s
			40s calls-ended over: restarting excess hang-up dial alarm 1m10s`},
		"replacements are a second apart": {transcript: up + `
			250ms measured over called: connected holds alarm 1s
			1s tick over called: restarting excess hang-up dial alarm 31s`},
		"far past the limit, a call is not waited for": {transcript: up + `
			1s measured over in-flight: connected holds alarm 6s
			2s measured far in-flight: restarting excess kill hang-up dial alarm 32s
			2s up: connected settle
			3s measured far in-flight: restarting excess kill hang-up alarm 3.1s`},
		"over the limit at its start is a failed start": {transcript: `
			0s start: starting hang-up dial
			0s measured over: starting
			0s up over: failed excess hang-up settle refuse alarm 100ms
			100ms tick: failed dial
			100ms measured far: failed excess kill hang-up settle refuse alarm 300ms`},
		"one that grows with no call backs off": {transcript: up + `
			1s measured over: restarting excess hang-up dial alarm 31s
			1s up: connected settle
			2s measured over: restarting excess hang-up alarm 2.1s
			2.1s tick: restarting dial alarm 32s
			2.1s up: connected settle
			3s measured over: restarting excess hang-up alarm 3.2s`},
		"a raised limit calls it off": {transcript: up + `
			2s measured over in-flight: connected holds alarm 7s
			3s settings in-flight: connected`},
		"a drain lets the waiting calls run": {transcript: up + `
			2s measured over in-flight: connected holds alarm 7s
			3s drain over in-flight: connected
			4s measured far in-flight: stopped retire excess kill hang-up settle refuse`},
		"a limit that cannot be applied fails the start": {transcript: `
			0s start: starting hang-up dial
			0s up unmeasured: failed hang-up settle refuse alarm 100ms`},
	} {
		entry := config.Server{Limits: config.Limits{Memory: 100}, Restart: config.Restart{Policy: c.policy}}
		t.Run(name, func(t *testing.T) { play(t, entry.WithDefaults(), c.transcript) })
	}
}

func TestExcessOf(t *testing.T) {
	limits := config.Limits{Memory: 512 << 20, Processes: 4}
	for usage, want := range map[commands.Usage]string{
		{Memory: 512 << 20, Processes: 4}:  "<nil>",
		{Memory: 1024 << 20, Processes: 5}: "the server used 1 GiB of memory, over its limits.memory of 512 MiB",
		{Memory: 1536 << 20}:               "the server used 1.5 GiB of memory, more than twice its limits.memory of 512 MiB",
		{Memory: 600 << 20, Processes: 9}:  "the server had 9 processes, more than twice its limits.processes of 4",
	} {
		if got := fmt.Sprint(lifecycle.ExcessOf(usage, limits)); got != want {
			t.Errorf("%+v: got %q, want %q", usage, got, want)
		}
		if excess := lifecycle.ExcessOf(usage, config.Limits{}); excess != nil {
			t.Errorf("with no limits: %v", excess)
		}
	}
}
