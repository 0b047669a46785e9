package proc

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestOutputOutlastsTheChild(t *testing.T) {
	p := start(t, child("echo"))
	_, err := io.WriteString(p.Stdin, "hello")
	must(err)
	promptly(t, func() { p.Stop(patient) })
	if out, err := io.ReadAll(p.Stdout); string(out) != "hello" || err != nil {
		t.Errorf("stdout = %q, %v", out, err)
	}
	wantExit(t, p, 0, "")
	if n := p.Unread(); n != 0 {
		t.Errorf("Unread() = %d after all was read", n)
	}
}

func TestExitCode(t *testing.T) {
	p := start(t, child("exit", "7"))
	wantExit(t, p, 7, "")
	p.Close()
	if !p.Dying() {
		t.Error("not Dying after its exit")
	}
}

func TestStubbornTreesStopTogether(t *testing.T) {
	var pids []int
	var all []*Process
	for range 10 {
		p, server := startReady(t, "launch", "stubborn")
		all, pids = append(all, p), append(pids, p.PID(), server)
	}
	// Were stops to queue, one that never ends would hold up the rest.
	slow, _ := startReady(t, "stubborn")
	go slow.Stop(patient)
	var stops sync.WaitGroup
	for _, p := range all {
		stops.Go(func() { p.Stop(50 * time.Millisecond) })
	}
	promptly(t, stops.Wait)
	wantGone(t, pids...)
	wantExit(t, all[0], -1, "SIGKILL")
}

func TestLaterStopCutsTheWaitShort(t *testing.T) {
	for _, launcher := range []string{"launch", "launch-and-leave"} {
		t.Run(launcher, func(t *testing.T) {
			p, server := startReady(t, launcher, "stubborn")
			var stops sync.WaitGroup
			for range 3 {
				stops.Go(func() { p.Stop(patient) })
			}
			eventually(t, "stdin closes", func() bool {
				_, err := p.Stdin.Write(nil)
				return errors.Is(err, os.ErrClosed)
			})
			stops.Go(func() { p.Stop(0) })
			stops.Go(p.Close)
			promptly(t, stops.Wait)
			wantGone(t, p.PID(), server)
		})
	}
}

func TestDeathEndsTheHelperThatHoldsThePipes(t *testing.T) {
	p, helper := startReady(t, "launch", "stubborn")
	kill(p.PID())
	promptly(t, func() {
		_, _ = io.Copy(io.Discard, p.Stdout)
		<-p.Done()
	})
	wantGone(t, p.PID(), helper)
}

func TestServerMaySaveAfterEOF(t *testing.T) {
	for name, launcher := range map[string][]string{"alone": nil, "launcher gone": {"launch-and-leave"}} {
		t.Run(name, func(t *testing.T) {
			saved := filepath.Join(t.TempDir(), "saved")
			p, _ := startReady(t, append(launcher, "save", saved)...)
			promptly(t, func() { p.Stop(patient) })
			if _, err := os.Stat(saved); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestHostKilled(t *testing.T) {
	host := helper([]string{"host", "launch", "stubborn"})
	leader, server := startHost(t, host)
	must(host.Process.Kill())
	eventually(t, "the tree ends", func() bool { return !running(leader) && !running(server) })
}

func TestStderrLines(t *testing.T) {
	var lines []string
	spec := child("flood")
	spec.Stderr = func(line string) { lines = append(lines, line) }
	wantExit(t, start(t, spec), 0, "")
	want := slices.Concat([]string{"first", "", strings.Repeat("x", maxLine)}, slices.Repeat([]string{"line"}, 50000), []string{"last"})
	if !slices.Equal(lines, want) {
		t.Errorf("got %d lines, beginning %.20q; want %d", len(lines), lines[:min(4, len(lines))], len(want))
	}
}

func TestStderrIsDrainedWithoutACallback(t *testing.T) {
	wantExit(t, start(t, child("flood")), 0, "")
}

func TestWriteToAFullPipeHonoursItsDeadline(t *testing.T) {
	p, _ := startReady(t, "deaf")
	must(p.Stdin.(interface{ SetWriteDeadline(time.Time) error }).SetWriteDeadline(time.Now().Add(10 * time.Millisecond)))
	if _, err := p.Stdin.Write(make([]byte, 5<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Write: %v", err)
	}
}
