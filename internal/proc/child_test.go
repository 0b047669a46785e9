package proc

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// childFlag makes the test binary play the mode that follows it.
const childFlag = "play-child"

// patient is a wait that a passing test never uses up.
const patient = time.Minute

// quickExit keeps the race detector from holding each child back for a second.
const quickExit = "atexit_sleep_ms=0"

var self, _ = os.Executable()

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == childFlag {
		play(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	must(os.Setenv("GORACE", quickExit))
	goleak.VerifyTestMain(m)
}

// play runs a mode. Those that last print their pid once they are ready.
func play(mode string, args []string) {
	ready := func() { fmt.Println(os.Getpid()) }
	linger := func() { time.Sleep(2 * patient) }
	drain := func() { _, _ = io.Copy(io.Discard, os.Stdin) }
	switch mode {
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "report":
		dir, _ := os.Getwd()
		_ = json.NewEncoder(os.Stdout).Encode(report{args, os.Environ(), dir})
	case "exit":
		code, _ := strconv.Atoi(args[0])
		os.Exit(code)
	case "deaf":
		ready()
		linger()
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		ready()
		linger()
	case "read-five":
		_, _ = io.ReadFull(os.Stdin, make([]byte, 5))
		ready()
		linger()
	case "save":
		ready()
		drain()
		time.Sleep(200 * time.Millisecond)
		must(os.WriteFile(args[0], nil, 0o600))
	case "flood":
		fmt.Fprint(os.Stderr, "first\r\n\n", strings.Repeat("x", 8<<20), "\n", strings.Repeat("line\n", 50000), "last")
	case "launch": // a launcher that stays, ignoring EOF and SIGTERM
		signal.Ignore(syscall.SIGTERM)
		must(helper(args).Start())
		linger()
	case "launch-and-leave": // a launcher that exits at EOF
		must(helper(args).Start())
		drain()
	case "host":
		p, pid := hostChild(args...)
		fmt.Println(p.PID(), pid)
		linger()
	default:
		playOnThisSystem(mode, args)
	}
}

// hostChild is startReady for the modes that play a host.
func hostChild(args ...string) (p *Process, pid int) {
	p, err := Start(child(args...))
	must(err)
	_, err = fmt.Fscanln(p.Stdout, &pid)
	must(err)
	return p, pid
}

type report struct {
	Args, Env []string
	Dir       string
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// helper prepares a mode that shares this process's streams.
func helper(args []string) *exec.Cmd {
	cmd := exec.Command(self, child(args...).Args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

func child(args ...string) Spec {
	return Spec{
		Command: self,
		Args:    append([]string{childFlag}, args...),
		Env:     map[string]string{"GORACE": quickExit},
	}
}

func start(t testing.TB, spec Spec) *Process {
	t.Helper()
	p, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// startReady also returns the pid of the process that reported being ready.
func startReady(t testing.TB, args ...string) (p *Process, pid int) {
	t.Helper()
	p = start(t, child(args...))
	if _, err := fmt.Fscanln(p.Stdout, &pid); err != nil {
		t.Fatal(err)
	}
	return p, pid
}

// startHost runs cmd, a "host" mode, and returns the pids that it reports.
func startHost(t *testing.T, cmd *exec.Cmd) (leader, last int) {
	t.Helper()
	cmd.Stdin, cmd.Stdout = nil, nil
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if _, err := fmt.Fscanln(out, &leader, &last); err != nil {
		t.Fatal(err)
	}
	return leader, last
}

func runReport(t *testing.T, spec Spec) (r report) {
	t.Helper()
	if err := json.NewDecoder(start(t, spec).Stdout).Decode(&r); err != nil {
		t.Fatal(err)
	}
	return r
}

func kill(pid int) {
	if p, err := os.FindProcess(pid); err == nil {
		_ = p.Kill()
		_ = p.Release()
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient / 3); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

// promptly fails if run sits out a patient wait.
func promptly(t *testing.T, run func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	select {
	case <-done:
	case <-time.After(patient / 3):
		t.Fatal("still waiting")
	}
}

func wantExit(t *testing.T, p *Process, code int, signal string) {
	t.Helper()
	promptly(t, func() { <-p.Done() })
	if gotCode, gotSignal := p.Exit(); gotCode != code || gotSignal != signal {
		t.Errorf("Exit() = %d, %q; want %d, %q", gotCode, gotSignal, code, signal)
	}
}

func wantGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if running(pid) {
			t.Errorf("process %d is still running", pid)
		}
	}
}
