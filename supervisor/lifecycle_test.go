package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Each line of a transcript is "TIME INPUT: STATE EFFECTS... [alarm TIME]".
func TestLifecycleTranscripts(t *testing.T) {
	for name, c := range map[string]struct {
		entry      config.Server
		transcript string
	}{
		"backoff doubles and resets only after stable running": {transcript: `
			0s start: starting dial
			1s up: connected
			2s crash: restarting dial alarm 32s
			2s up: connected
			3s crash: restarting alarm 3.1s
			3.1s tick: restarting dial alarm 33s
			3.1s up: connected
			33s crash: restarting alarm 33.2s
			33.2s tick: restarting dial alarm 1m3s
			33.2s up: connected
			1m3.2s crash: restarting dial alarm 1m33.2s`},
		"down for 30 s is failed, and stays so while retried": {transcript: `
			0s start: starting dial
			0s up: connected
			1s crash: restarting dial alarm 31s
			2s fail: restarting alarm 2.1s
			2s call: restarting alarm 2.1s
			2.1s tick: restarting dial alarm 31s
			31s tick: failed
			32s call: failed
			33s fail: failed refuse alarm 33.2s
			33.2s tick: failed dial
			34s up: connected`},
		"calls bring an attempt forward, one a second": {config.Server{Restart: config.Restart{MinDelay: time.Minute}}, `
			0s start: starting dial
			100ms fail: failed refuse alarm 1m0.1s
			200ms call: failed alarm 1s
			1s tick: failed dial
			1s fail: failed refuse alarm 1m1s
			5s call: failed dial`},
		"what cannot help is not retried": {transcript: `
			0s start: starting dial
			0s hopeless: failed refuse
			9s call: failed refuse
			9s start: starting dial`},
		"a server that has run is retried whatever stops it": {transcript: `
			0s start: starting dial
			0s listed: idle
			1s call: starting dial
			1s hopeless: failed refuse alarm 1.1s
			1.1s tick: failed dial
			2s up: connected
			3s crash: restarting alarm 3.2s
			3.2s tick: restarting dial alarm 33s
			3.2s hopeless: restarting alarm 3.6s`},
		"calls wait for an old process only so long": {transcript: `
			0s start: starting dial
			0s up: connected
			1s start: restarting dial
			2s call-held: restarting alarm 5s
			4s call-held: restarting alarm 5s
			5s tick-held: restarting refuse-held
			6s call-held: restarting alarm 9s
			9s tick: restarting
			10s up: connected`},
		"a login is waited for": {transcript: `
			0s start: starting dial
			0s 401: needs-auth refuse alarm 30s
			9s call: needs-auth refuse alarm 30s
			30s tick: needs-auth check-store
			31s old-token: needs-auth alarm 1m1s
			1m1s tick: needs-auth check-store
			1m1s new-token: needs-auth dial
			1m2s up: connected
			1m3s new-token: connected`},
		"on failure only, up to a limit": {config.Server{Restart: config.Restart{Policy: config.RestartOnFailure, Limit: 1}}, `
			0s start: starting dial
			0s up: connected
			1s exit0: stopped refuse
			2s start: starting dial
			2s up: connected
			3s crash: restarting dial alarm 33s
			3s up: connected
			4s crash: failed refuse`},
		"an expired session is no failure": {config.Server{Restart: config.Restart{Policy: config.RestartNever}}, `
			0s start: starting dial
			0s up: connected
			5s expired: restarting dial alarm 35s
			5s up: connected
			6s crash: failed refuse`},
		"idle until called": {config.Server{Timeouts: config.Timeouts{Idle: time.Minute}}, `
			0s start: starting dial
			0s up: connected alarm 1m0s
			1m0s tick: idle
			2m0s call: starting dial`},
	} {
		t.Run(name, func(t *testing.T) { play(t, c.entry.WithDefaults(), c.transcript) })
	}
}

func play(t *testing.T, entry config.Server, transcript string) {
	inputs := map[string]input{
		"start": {kind: onStart}, "up": {kind: onConnected}, "tick": {kind: onTick}, "call": {kind: onDemand},
		"listed": {kind: onListed}, "call-held": {kind: onDemand, heldUp: true}, "tick-held": {kind: onTick, heldUp: true},
		"old-token": {kind: onStoreChecked}, "new-token": {kind: onStoreChecked, newToken: true},
		"fail":     {kind: onFailed, err: errors.New("no")},
		"hopeless": {kind: onFailed, err: transport.ErrHopeless},
		"401":      {kind: onFailed, err: commands.ErrNeedsAuth},
		"crash":    {kind: onLost, err: &transport.ExitError{Exit: commands.Exit{Code: 1}}},
		"exit0":    {kind: onLost, err: &transport.ExitError{}},
		"expired":  {kind: onLost, err: transport.ErrSessionExpired},
	}
	epoch := time.Unix(0, 0)
	l := lifecycle{rules: entry.Restart, idleAfter: entry.Timeouts.Idle, recheckAuth: true}
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		given, want, _ := strings.Cut(strings.TrimSpace(line), ": ")
		at, name, _ := strings.Cut(given, " ")
		elapsed, err := time.ParseDuration(at)
		in, known := inputs[name]
		if err != nil || !known {
			t.Fatalf("bad line %q", line)
		}
		in.now = epoch.Add(elapsed)
		var fx effects
		l, fx = l.step(in)
		got := string(l.state)
		if fx.dial {
			got += " dial"
		}
		if fx.refuse {
			got += " refuse"
		}
		if fx.checkStore {
			got += " check-store"
		}
		if fx.refuseHeldUp {
			got += " refuse-held"
		}
		if alarm := l.alarm(); !alarm.IsZero() {
			got += fmt.Sprint(" alarm ", alarm.Sub(epoch))
		}
		if got != want {
			t.Fatalf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestDelaysAndStartTimeoutsGrowToTheirLimits(t *testing.T) {
	now := time.Unix(0, 0)
	l := lifecycle{rules: config.Server{}.WithDefaults().Restart}
	l, _ = l.step(input{kind: onStart, now: now})
	first := l.startTimeout(30 * time.Second)
	for range 100 {
		l, _ = l.step(input{kind: onFailed, now: now, err: errStartTimeout, jitter: 0.5})
	}
	if delay, last := l.next.Sub(now), l.startTimeout(30*time.Second); delay != 27*time.Second || first != 30*time.Second || last != 8*time.Minute {
		t.Errorf("delay %v; start timeouts %v to %v", delay, first, last)
	}
}
