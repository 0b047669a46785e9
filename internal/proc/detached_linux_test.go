package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	// "setenv NAME=VALUE MODE..." and "clearenv MODE..." become that mode.
	systemModes["setenv"] = func(args []string) {
		name, value, _ := strings.Cut(args[0], "=")
		must(os.Setenv(name, value))
		must(syscall.Exec(self, helper(args[1:]).Args, os.Environ()))
	}
	systemModes["clearenv"] = func(args []string) {
		awaitStamp()
		must(syscall.Exec(self, helper(args).Args, nil))
	}
	// It writes over its environment, as Chromium does.
	systemModes["retitle"] = func(args []string) {
		s, _ := statOf(os.Getpid())
		memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
		must(err)
		_, err = memory.WriteAt(make([]byte, s.envEnd-s.envStart), int64(s.envStart))
		must(err)
		play(args[0], args[1:])
	}
	systemModes["stamped"] = func(args []string) {
		awaitStamp()
		play(args[0], args[1:])
	}
	// "large MODE..." has so many pages that its exit takes a while.
	systemModes["large"] = func(args []string) {
		_, err := unix.Mmap(-1, 0, 256<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		must(err)
		play(args[0], args[1:])
	}
	// "flagged FLAG MODE..." has the flag among its arguments, and does not pass it on.
	systemModes["flagged"] = func(args []string) { play(args[1], args[2:]) }
	// "hidden LAUNCHER A,B" keeps its child's flags out of its own arguments: "+" stands for "-".
	systemModes["hidden"] = func(args []string) {
		play(args[0], strings.Split(strings.ReplaceAll(args[1], "+", "-"), ","))
	}
	systemModes["apart"] = func(args []string) {
		cmd := helper(args)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		must(StartApart(cmd))
		time.Sleep(2 * patient)
	}
	// A host that is a server: it reports only the last process below it.
	systemModes["inner-host"] = func(args []string) {
		_, pid := hostChild(args...)
		fmt.Println(pid)
		time.Sleep(2 * patient)
	}
	systemModes["exit-on-term"] = func(args []string) {
		must(helper(args).Start())
		time.Sleep(2 * patient)
	}
	systemModes["orphan-detached"] = func(args []string) {
		cmd := helper(args)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		must(cmd.Start())
	}
	systemModes["adopter-of-detached"] = playAdopterOfDetached
}

func awaitStamp() {
	for !strings.HasSuffix(os.Getenv(markVariable), stampOf(os.Getpid()).String()) || stampOf(os.Getpid()) == 0 {
		time.Sleep(time.Millisecond)
	}
}

// withNoDisplay keeps a test's helpers from being spared as the user's programs when it runs on a desktop.
func withNoDisplay(t *testing.T) {
	t.Setenv("DISPLAY", "")
	t.Setenv("WAYLAND_DISPLAY", "")
}

// hold returns a handle on a process that a test has started, and kills it at the test's end.
func hold(t *testing.T, pid int) *os.Process {
	p, err := os.FindProcess(pid)
	must(err)
	t.Cleanup(func() { _, _ = p.Kill(), p.Release() })
	return p
}

// hostAndWatcher runs a host with one server, and returns a function that kills
// the host and waits until its watcher has finished.
func hostAndWatcher(t *testing.T, host *exec.Cmd) (last int, killHost func()) {
	_, last = startHost(t, host)
	watcher := 0
	eachProcess(func(pid, _ int) {
		if s, _ := statOf(pid); s.parent == host.Process.Pid {
			if line, _ := os.ReadFile(procFile(pid, "cmdline")); strings.Contains(string(line), "mcpvisor-watcher") {
				watcher = pid
			}
		}
	})
	if watcher == 0 {
		t.Fatal("the host has no watcher")
	}
	return last, func() {
		must(host.Process.Kill())
		eventually(t, "the watcher ends", func() bool { return !running(watcher) })
	}
}

// The host and its watcher each have their own code for these rules.
func TestWhichDetachedProcessesEnd(t *testing.T) {
	withNoDisplay(t)
	const display = "setenv DISPLAY=:77 "
	for name, c := range map[string]struct {
		modes          string
		desktop, lives bool
	}{
		"a helper":                           {modes: "detach stubborn"},
		"a helper's helper":                  {modes: "detach detach stubborn"},
		"a helper whose parent is gone":      {modes: "launch orphan detach stubborn"},
		"a helper with no environment":       {modes: "stamped detach clearenv stubborn", desktop: true},
		"a helper with a title":              {modes: "stamped detach retitle stubborn"},
		"a headless browser":                 {modes: "detach flagged --headless=new stubborn", desktop: true},
		"a driven browser with a title":      {modes: "stamped detach retitle flagged --remote-debugging-pipe stubborn", desktop: true},
		"a driven browser's child":           {modes: "detach flagged --headless exit-on-term stubborn", desktop: true},
		"a headless browser behind a script": {modes: "detach hidden launch flagged,++headless,stubborn", desktop: true},
		"an inner host's server":             {modes: "inner-host stubborn"},
		"an inner host's helper":             {modes: "inner-host detach stubborn"},
		"a browser":                          {modes: "detach deaf", desktop: true, lives: true},
		"a browser with a title":             {modes: "stamped detach retitle deaf", desktop: true, lives: true},
		"a browser that is not headless":     {modes: "detach flagged --headless=false deaf", desktop: true, lives: true},
		"a browser on Wayland":               {modes: "detach setenv WAYLAND_DISPLAY=w-77 deaf", lives: true},
		"a browser that a helper opened":     {modes: "detach detach " + display + "deaf", lives: true},
		"an editor's child with no display":  {modes: "detach launch setenv DISPLAY= deaf", desktop: true, lives: true},
		"a job in an editor's terminal":      {modes: "detach hidden detach flagged,++headless,deaf", desktop: true, lives: true},
		"a shared daemon":                    {modes: "apart deaf", lives: true},
		"a shared daemon's server":           {modes: "apart inner-host deaf", lives: true},
		"a helper that opted out":            {modes: "stamped detach setenv MCPVISOR_TREE= deaf", lives: true},
	} {
		t.Run(name, func(t *testing.T) {
			if c.desktop {
				t.Setenv("DISPLAY", ":77")
			}
			modes := strings.Fields(c.modes)
			check := func(pid int, after string) {
				if running(pid) != c.lives {
					t.Errorf("after %s, running is %v", after, !c.lives)
				}
			}

			p, pid := startReady(t, modes...)
			holdWithParents(t, pid)
			p.Stop(20 * time.Millisecond)
			check(pid, "a stop")

			pid, killHost := hostAndWatcher(t, helper(append([]string{"host"}, modes...)))
			holdWithParents(t, pid)
			killHost()
			check(pid, "the host's death")
		})
	}
}

// holdWithParents also holds the ancestors that play a mode.
func holdWithParents(t *testing.T, pid int) {
	for pid != os.Getpid() {
		line, _ := os.ReadFile(procFile(pid, "cmdline"))
		if !strings.HasPrefix(string(line), self+"\x00"+childFlag) {
			return
		}
		hold(t, pid)
		s, _ := statOf(pid)
		pid = s.parent
	}
}

func TestDetachedHelperEndsOnlyWithItsOwnServer(t *testing.T) {
	withNoDisplay(t)
	crashing, own := startReady(t, "detach", "stubborn")
	_, others := startReady(t, "detach", "stubborn")
	kill(crashing.PID())
	wantExit(t, crashing, -1, "SIGKILL")
	wantGone(t, own)
	if !running(others) {
		t.Error("another server's helper was ended")
	}

	// To the first tree, this is how an id looks that was reused after it had been listed.
	signalIf(crashing.tree.detached.bearsMark, others, unix.SIGKILL)
	check := openDeathCheck(others)
	defer check.close()
	if check.dying() {
		t.Error("a process without the mark was signalled")
	}
}

func TestDetachedHelperGetsSIGTERMFirst(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "saved")
	p, _ := startReady(t, "detach", "flagged", "--headless", "save-on-term", saved)
	p.Stop(time.Second)
	if _, err := os.Stat(saved); err != nil {
		t.Error(err)
	}
}

func TestAHelperThatSomebodyElseHasKilledIsWaitedFor(t *testing.T) {
	withNoDisplay(t)
	p, pid := startReady(t, "stamped", "detach", "large", "stubborn")
	hold(t, pid)
	mark(0).stamp(pid) // as below an inner host, only its environment has this tree's mark
	helpers := p.tree.detached
	helpers.signal(t.Context(), unix.SIGTERM)

	kill(pid) // as the inner host's watcher does
	for helpers.bearsMark(pid) {
		runtime.Gosched()
	}
	helpers.settle(t.Context(), true)
	if running(pid) {
		t.Error("the helper is still exiting")
	}
}

func TestDetachedHelperEndsWithNoDescriptorFree(t *testing.T) {
	withNoDisplay(t)
	p, pid := startReady(t, "stamped", "detach", "stubborn")
	hold(t, pid)
	withoutDescriptors(p.Close)
	if runningByLinks(pid) {
		t.Error("the helper outlived Close")
	}
}

func TestSparedProgramIsNamedAndNotWaitedFor(t *testing.T) {
	t.Setenv("DISPLAY", ":77")
	p, tab := startReady(t, "launch-and-leave", "orphan-detached", "launch", "deaf")
	s, _ := statOf(tab)
	hold(t, tab)
	browser := hold(t, s.parent)
	promptly(t, func() { p.Stop(patient) })
	spared := p.Spared()
	if len(spared) != 1 || spared[0].PID != s.parent || !strings.HasPrefix(filepath.Base(self), spared[0].Name) || !spared[0].Running() {
		t.Fatalf("Spared() = %+v, want only process %d", spared, s.parent)
	}
	must(browser.Kill())
	eventually(t, "it is known to have ended", func() bool { return !spared[0].Running() })
}

func TestEntryMayKeepItsDetachedProcesses(t *testing.T) {
	spec := child("detach", "flagged", "--headless", "deaf")
	spec.Env[markVariable] = ""
	p := start(t, spec)
	var pid int
	_, err := fmt.Fscanln(p.Stdout, &pid)
	must(err)
	hold(t, pid)
	p.Close()
	if !running(pid) {
		t.Error("it was ended")
	}
}

// A daemon's client may be a host's server, and sends the daemon its whole environment.
func TestMarksAreNotInheritedFromAClient(t *testing.T) {
	clients := newMark().String()
	spec := child("report")
	spec.Environ, spec.Inherit = []string{markVariable + "=" + clients}, []string{"*"}
	if env := append(runReport(t, spec).Env, InheritedButForTerminal(spec)...); strings.Contains(strings.Join(env, " "), clients) {
		t.Errorf("the client's mark is in %q", env)
	}
}

// playAdopterOfDetached panics if it is left with a zombie.
func playAdopterOfDetached([]string) {
	must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	p, _ := hostChild("detach", "flagged", "--headless", "launch", "stubborn")
	p.Close()

	p, orphan := hostChild("stamped", "launch", "orphan-detached", "deaf")
	for !isChild(orphan) {
		time.Sleep(time.Millisecond)
	}
	kill(orphan)
	for isChild(orphan) {
		time.Sleep(time.Millisecond)
	}
	p.Close()
	if err := anyChild(); !errors.Is(err, unix.ECHILD) {
		panic("a child or a zombie remains")
	}
}

func TestAdoptedDetachedHelpersLeaveNoZombie(t *testing.T) {
	host := helper([]string{"adopter-of-detached"})
	must(host.Start())
	defer func() { _ = host.Process.Kill() }()
	promptly(t, func() {
		if err := host.Wait(); err != nil {
			t.Error(err)
		}
	})
}
