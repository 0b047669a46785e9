package proc

import (
	"runtime"
	"testing"
	"time"
)

func TestTreesThatCrowdTheCoresAreBusyAndStarved(t *testing.T) {
	var last int
	for range 2 * runtime.NumCPU() {
		p, err := Start(Spec{Command: "sh", Args: []string{"-c", "(while :; do :; done) & wait"}})
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		last = p.PID()
	}
	for deadline := time.Now().Add(time.Minute); Starved(last) < 50*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it has never waited for a core")
		}
	}
	if !Busy([]int{last})[last] {
		t.Error("the leader's child does not count as busy")
	}
}
