package client

import (
	"fmt"
	"testing"
	"time"
)

// silence runs the watchdog on a server that last spoke at 0, with a call that
// is awaited from sent until abandoned, and returns its verdicts.
func silence(sent, abandoned time.Duration) (verdicts string) {
	w := watchdog{silence: 30 * time.Second}
	for now := time.Duration(0); now < 10*time.Minute; now += time.Second {
		oldest := never
		if sent <= now && now < abandoned {
			oldest = sent
		} else if now == abandoned {
			w.abandoned(sent, now)
		}
		switch action, _ := w.check(now, 0, oldest); action {
		case firstProbe, secondProbe:
			verdicts += fmt.Sprint("probe at ", now, ", ")
		case hung:
			return verdicts + fmt.Sprint("hung at ", now)
		case carryOn:
		}
	}
	return verdicts + "left alone"
}

func TestSilence(t *testing.T) {
	const probes = "probe at 30s, probe at 31s, "
	for name, c := range map[string]struct {
		sent, abandoned time.Duration
		want            string
	}{
		"no call":                       {never, never, "hung at 40s"},
		"an earlier call is awaited":    {time.Second, never, "left alone"},
		"an earlier call was abandoned": {time.Second, 5 * time.Minute, "hung at 5m20s"},
		"a call after the first probe":  {31 * time.Second, never, "hung at 40s"},
		"a later call was abandoned":    {31 * time.Second, 39 * time.Second, "hung at 40s"},
	} {
		if got := silence(c.sent, c.abandoned); got != probes+c.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestRequestedProbeComesAtOnceButNotAgainAndAgain(t *testing.T) {
	w := watchdog{silence: 30 * time.Second}
	w.requestProbe()
	if action, _ := w.check(time.Second, 0, never); action != firstProbe {
		t.Fatalf("a request gave %v", action)
	}
	for now := 1600 * time.Millisecond; now < 2*time.Second; now += 100 * time.Millisecond {
		w.requestProbe()
		if action, next := w.check(now, 1500*time.Millisecond, never); action != carryOn || next != 2*time.Second {
			t.Errorf("a request at %v gave %v, and a check at %v", now, action, next)
		}
	}
	if action, _ := w.check(2*time.Second, 1500*time.Millisecond, never); action != firstProbe {
		t.Errorf("the requests that were put off gave %v", action)
	}
}
