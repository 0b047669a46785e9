package proc

import (
	"bufio"
	"io"
	"strconv"
	"testing"
	"time"
)

// measured runs a script until it has printed a line. next lets it past a read, and waits for another.
func measured(t *testing.T, script string) (p *Process, measure func() Usage, next func() string) {
	p = start(t, Spec{Command: "sh", Args: []string{"-c", script}})
	lines := bufio.NewScanner(p.Stdout)
	lines.Scan()
	var meter Meter
	gauge := NewGauge(p)
	measure = func() Usage {
		meter.Measure(gauge)
		must(gauge.Err)
		return gauge.Usage
	}
	next = func() string {
		_, _ = io.WriteString(p.Stdin, "\n")
		lines.Scan()
		return lines.Text()
	}
	return p, measure, next
}

func TestSharedPagesCountOnce(t *testing.T) {
	// Each subshell is a fork, and so shares the variable.
	_, measure, next := measured(t, `big=$(head -c 20000000 /dev/zero | tr '\0' x); echo; read x
		for i in 1 2 3 4; do (sleep 1000; :) & done; echo; read x`)
	alone := measure()
	if alone.Processes != 1 || alone.Memory < 20e6 {
		t.Fatalf("alone: %+v", alone)
	}
	next()
	eventually(t, "all have started", func() bool { return measure().Processes == 9 })
	if forked := measure(); forked.Memory < 20e6 || forked.Memory > alone.Memory*3/2 {
		t.Errorf("%d bytes became %d", alone.Memory, forked.Memory)
	}
}

func TestAnIdleTreeIsMeasuredAgainOnceItRuns(t *testing.T) {
	p, measure, next := measured(t, `echo; read x; sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done'; echo; read x`)
	var idle Usage
	for range 5 {
		idle = measure()
	}
	next()
	if after := measure(); after.Processes != 1 || after.CPU < idle.CPU+20*time.Millisecond {
		t.Errorf("a child that has ended took %+v to %+v", idle, after)
	}
	p.Stop(0)
	if gone := measure(); gone != (Usage{}) {
		t.Errorf("a tree that is gone has %+v", gone)
	}
}

func TestDetachedHelpersCountButNotTheUsersPrograms(t *testing.T) {
	_, measure, next := measured(t, `echo; read x
		(DISPLAY=:9 setsid sh -c 'echo $$; exec sleep 1000' &); read x
		(setsid sh -c 'echo; exec sleep 1000' &); read x`)
	measure()
	browser, err := strconv.Atoi(next())
	must(err)
	defer kill(browser)
	eventually(t, "only the leader counts", func() bool { return measure().Processes == 1 })
	next()
	time.Sleep(100 * time.Millisecond) // for the subshell to end, which would pass for the helper
	eventually(t, "the helper counts", func() bool { return measure().Processes == 2 })
}
