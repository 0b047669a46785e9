package lifecycle_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Each line of a transcript is "TIME EVENT FACTS...: STATE EFFECTS... [alarm TIME]".
func TestTranscripts(t *testing.T) {
	for name, c := range map[string]struct {
		entry      config.Server
		transcript string
	}{
		"backoff doubles and resets only after stable running": {transcript: `
			0s start: starting hang-up dial
			1s up: connected settle
			2s crash: restarting dial alarm 32s
			2s up: connected settle
			3s crash: restarting alarm 3.1s
			3.1s tick: restarting dial alarm 33s
			3.1s up: connected settle
			33s crash: restarting alarm 33.2s
			33.2s tick: restarting dial alarm 1m3s
			33.2s up: connected settle
			1m3.2s crash: restarting dial alarm 1m33.2s`},
		"down for 30 s is failed, and stays so while retried": {transcript: `
			0s start: starting hang-up dial
			0s up: connected settle
			1s crash: restarting dial alarm 31s
			2s fail: restarting settle alarm 2.1s
			2s call: restarting alarm 2.1s
			2.1s tick: restarting dial alarm 31s
			31s tick: failed
			32s call: failed
			33s fail: failed settle refuse alarm 33.2s
			33.2s tick: failed dial
			34s up: connected settle`},
		"calls bring an attempt forward, one a second": {config.Server{Restart: config.Restart{MinDelay: time.Minute}}, `
			0s start: starting hang-up dial
			100ms fail: failed settle refuse alarm 1m0.1s
			200ms call: failed alarm 1s
			1s tick: failed dial
			1s fail: failed settle refuse alarm 1m1s
			5s call: failed dial`},
		"a server's Retry-After outlasts both the backoff and a call": {transcript: `
			0s start: starting hang-up dial
			0s wait-10s: failed settle refuse alarm 10s
			2s call: failed refuse alarm 10s
			9.5s call: failed alarm 10s
			10s tick: failed dial`},
		"what cannot help is not retried": {transcript: `
			0s start: starting hang-up dial
			0s hopeless: failed hang-up settle refuse
			9s call: failed refuse
			9s start: starting hang-up dial`},
		"a server that has run is retried whatever stops it": {transcript: `
			0s start-to-list lazy: starting hang-up dial
			0s fresh lazy: idle hang-up settle
			1s call: starting dial
			1s hopeless: failed settle refuse alarm 1.1s
			1.1s tick: failed dial
			2s up: connected settle
			3s crash: restarting alarm 3.2s
			3.2s tick: restarting dial alarm 33s
			3.2s hopeless: restarting settle alarm 3.6s`},
		"a server that is in the cache has run": {transcript: `
			0s start: starting hang-up dial
			0s cached: starting
			0s hopeless: failed settle refuse alarm 100ms`},
		"a server that was started to list stops again, unless it is needed": {transcript: `
			0s start-to-list lazy: starting hang-up dial
			1s up lazy: idle hang-up settle
			2s start-to-list lazy: starting hang-up dial
			3s up lazy waiting: connected settle
			4s start-to-list lazy: restarting hang-up dial
			5s fresh lazy waiting: restarting hang-up dial
			6s up lazy: connected settle
			7s start-to-list lazy: restarting hang-up dial
			8s settings: restarting
			9s up: connected settle`},
		"calls wait for an old process only so long": {transcript: `
			0s start: starting hang-up dial
			0s up: connected settle
			1s start: restarting hang-up dial
			2s call held: restarting alarm 5s
			4s call held: restarting alarm 5s
			5s tick held: restarting refuse-held
			6s call held: restarting alarm 9s
			9s tick: restarting
			10s up: connected settle`},
		"a login is waited for": {transcript: `
			0s start: starting hang-up dial
			0s 401: needs-auth hang-up settle refuse alarm 30s
			9s call: needs-auth refuse alarm 30s
			30s tick: needs-auth check-store
			31s old-token: needs-auth alarm 1m1s
			1m1s tick: needs-auth check-store
			1m1s new-token: needs-auth dial
			1m2s up: connected settle
			1m3s new-token: connected`},
		"on failure only, up to a limit": {config.Server{Restart: config.Restart{Policy: config.RestartOnFailure, Limit: 1}}, `
			0s start: starting hang-up dial
			0s up: connected settle
			1s exit0: stopped hang-up settle refuse
			2s start: starting hang-up dial
			2s up: connected settle
			3s crash: restarting dial alarm 33s
			3s up: connected settle
			4s crash: failed hang-up settle refuse`},
		"an expired session is no failure": {config.Server{Restart: config.Restart{Policy: config.RestartNever}}, `
			0s start: starting hang-up dial
			0s up: connected settle
			5s expired: restarting dial alarm 35s
			5s up: connected settle
			6s crash: failed hang-up settle refuse`},
		"idle until called": {config.Server{Timeouts: config.Timeouts{Idle: time.Minute}}, `
			0s start: starting hang-up dial
			0s up: connected settle alarm 1m0s
			1m0s tick busy: connected alarm 2m0s
			2m0s tick: idle hang-up settle
			3m0s call: starting dial`},
		"a disabled server takes no call": {transcript: `
			0s start: starting hang-up dial
			1s disable: disabled hang-up settle refuse
			2s call: disabled refuse`},
		"a drain lasts until the last call has ended": {transcript: `
			0s start: starting hang-up dial
			1s drain waiting: starting
			2s up waiting: connected settle
			3s calls-ended: stopped retire hang-up settle refuse`},
		"a drain restarts nothing": {transcript: `
			0s start: starting hang-up dial
			0s up: connected settle
			1s drain busy: connected
			2s crash waiting: stopped retire hang-up settle refuse`},
		"a drain does not wait for a backoff": {transcript: `
			0s start: starting hang-up dial
			0s fail: failed settle refuse alarm 100ms
			0s drain waiting: stopped retire hang-up settle refuse`},
		"nothing starts a retired server": {transcript: `
			0s start: starting hang-up dial
			1s retire: stopped retire hang-up settle refuse
			2s start: stopped retire hang-up settle refuse
			3s panic: stopped retire hang-up settle refuse`},
		"a panic ends the connection, and is backed off from": {transcript: `
			0s start: starting hang-up dial
			0s up: connected settle
			1s panic: failed hang-up settle refuse alarm 1.1s
			1.1s tick: failed dial
			1.1s panic: failed hang-up settle refuse alarm 1.3s`},
	} {
		t.Run(name, func(t *testing.T) { play(t, c.entry.WithDefaults(), c.transcript) })
	}
}

var events = map[string]lifecycle.Event{
	"start":         {Kind: lifecycle.Start},
	"start-to-list": {Kind: lifecycle.StartToList},
	"disable":       {Kind: lifecycle.Park, State: commands.Disabled},
	"settings":      {Kind: lifecycle.SettingsChanged},
	"drain":         {Kind: lifecycle.Drain},
	"retire":        {Kind: lifecycle.Retire, Err: commands.ErrClosed},
	"cached":        {Kind: lifecycle.Cached},
	"fresh":         {Kind: lifecycle.FreshInCache},
	"up":            {Kind: lifecycle.Connected},
	"fail":          {Kind: lifecycle.Failed, Err: errors.New("no")},
	"hopeless":      {Kind: lifecycle.Failed, Err: transport.ErrHopeless},
	"401":           {Kind: lifecycle.Failed, Err: commands.ErrNeedsAuth},
	"wait-10s":      {Kind: lifecycle.Failed, Err: &transport.StatusError{Code: 503, RetryAfter: 10 * time.Second}},
	"crash":         {Kind: lifecycle.Lost, Err: &transport.ExitError{Exit: commands.Exit{Code: 1}}},
	"exit0":         {Kind: lifecycle.Lost, Err: &transport.ExitError{}},
	"expired":       {Kind: lifecycle.Lost, Err: transport.ErrSessionExpired},
	"call":          {Kind: lifecycle.CallWaits},
	"calls-ended":   {Kind: lifecycle.CallsEnded},
	"new-token":     {Kind: lifecycle.TokenFound},
	"old-token":     {Kind: lifecycle.NoTokenFound},
	"measured":      {Kind: lifecycle.Measured},
	"tick":          {Kind: lifecycle.Tick},
	"panic":         {Kind: lifecycle.Panicked, Err: errors.New("a bug")},
}

var epoch = time.Unix(0, 0)

func play(t *testing.T, entry config.Server, transcript string) {
	var machine lifecycle.Machine
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		given, want, _ := strings.Cut(strings.TrimSpace(line), ": ")
		words := strings.Fields(given)
		elapsed, err := time.ParseDuration(words[0])
		event, known := events[words[1]]
		if err != nil || !known {
			t.Fatalf("bad line %q", line)
		}
		var effects lifecycle.Effects
		machine, effects = machine.Step(event, factsOf(t, entry, epoch.Add(elapsed), words[2:]))
		if got := describe(machine, effects); got != want {
			t.Fatalf("%s: got %q, want %q", given, got, want)
		}
	}
}

func factsOf(t *testing.T, entry config.Server, now time.Time, words []string) lifecycle.Facts {
	facts := lifecycle.Facts{Now: now, Restart: entry.Restart, IdleAfter: entry.Timeouts.Idle, HasTokenStore: true}
	facts.Limits = entry.Limits
	for _, word := range words {
		switch word {
		case "lazy":
			facts.Lazy = true
		case "held":
			facts.HeldUp = true
		case "waiting":
			facts.HasCalls, facts.CallsWait = true, true
		case "over":
			facts.Usage.Memory = entry.Limits.Memory + 1
		case "far":
			facts.Usage.Memory = 2*entry.Limits.Memory + 1
		case "unmeasured":
			facts.Unmeasured = errors.New("no figures")
		case "in-flight":
			facts.HasCalls, facts.InFlight = true, true
		case "called":
			facts.LastCallEnd = now
		case "busy":
			facts.HasCalls, facts.LastUsed = true, now
		default:
			t.Fatalf("unknown fact %q", word)
		}
	}
	return facts
}

func describe(machine lifecycle.Machine, effects lifecycle.Effects) string {
	words := []string{string(machine.State)}
	note := func(word string, set bool) {
		if set {
			words = append(words, word)
		}
	}
	note("retire", effects.Retire)
	note("holds", machine.Replacement.HoldsCalls)
	note("excess", effects.Excess != nil)
	note("kill", effects.Kill)
	note("hang-up", effects.HangUp)
	note("dial", effects.Dial)
	note("check-store", effects.CheckStore)
	note("settle", effects.Settle)
	note("refuse", effects.Refuse)
	note("refuse-held", effects.RefuseHeldUp)
	note("alarm "+machine.Alarm().Sub(epoch).String(), !machine.Alarm().IsZero())
	return strings.Join(words, " ")
}

func TestDelaysAndStartTimeoutsGrowToTheirLimits(t *testing.T) {
	facts := lifecycle.Facts{Now: epoch, Jitter: 0.5, Restart: config.Server{}.WithDefaults().Restart}
	machine, _ := lifecycle.Machine{}.Step(events["start"], facts)
	if first := machine.StartTimeout(30 * time.Second); first != 30*time.Second {
		t.Errorf("the first start timeout is %v", first)
	}
	for range 100 {
		machine, _ = machine.Step(events["fail"], facts)
	}
	if delay := machine.NextAttempt.Sub(epoch); delay != 27*time.Second {
		t.Errorf("the last delay is %v", delay)
	}
	if last := machine.StartTimeout(30 * time.Second); last != 8*time.Minute {
		t.Errorf("the last start timeout is %v", last)
	}
}
