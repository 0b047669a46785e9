//go:build interop && unix

package interop_test

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// httpServer is a process that listens on loopback at $PORT, prints its address,
// and exits when its stdin closes.
type httpServer struct {
	argv    []string
	address string
	cmd     *exec.Cmd
}

// start returns once the server listens, on the same port as before if it has run.
func (s *httpServer) start(t *testing.T) {
	t.Helper()
	_, port, _ := strings.Cut(s.address, ":")
	cmd := exec.Command(s.argv[0], s.argv[1:]...)
	cmd.Env = append(os.Environ(), "PORT="+cmp.Or(port, "0"))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	must(cmd.StdinPipe())
	stdout := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	s.cmd = cmd
	if !stdout.Scan() || !strings.HasPrefix(stdout.Text(), "127.0.0.1:") {
		s.kill()
		t.Fatalf("%v printed %q, want a loopback address; its stderr:\n%s", s.argv, stdout.Text(), &stderr)
	}
	s.address = stdout.Text()
}

func (s *httpServer) kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// findProgram returns the path of a program that the system must have.
func findProgram(t *testing.T, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; on Debian, install the package %s and run make interop", err, debianPackage)
	}
	return path
}

func npmProgram(name string) string {
	return filepath.Join(os.Getenv("MCPVISOR_NPM_DIR"), "node_modules", ".bin", name)
}

// background starts a process, and returns a reader of its stderr. When the test
// ends, the process gets the signal, and must leave none of its descendants.
func background(t *testing.T, cmd *exec.Cmd, stop os.Signal) (log func() string) {
	file := must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	defer file.Close()
	cmd.Stderr = file
	check(t, cmd.Start())
	log = func() string { return string(must(os.ReadFile(file.Name()))) }
	t.Cleanup(func() {
		below := descendants(cmd.Process.Pid)
		_ = cmd.Process.Signal(stop)
		_ = cmd.Wait()
		wantGone(t, below)
		if t.Failed() {
			t.Logf("the stderr of %s:\n%s", cmd.Path, log())
		}
	})
	return log
}

// running returns the ids of this process's descendants that run a program.
func running(program string) []int {
	all := processes()
	return slices.DeleteFunc(descendants(os.Getpid()), func(pid int) bool { return !strings.Contains(all[pid].command, program) })
}

type process struct {
	parent  int
	zombie  bool
	command string
}

// processes returns the system's processes by id, less the ps that lists them.
func processes() map[int]process {
	ps := exec.Command("ps", "-A", "-o", "pid=,ppid=,stat=,args=")
	all := map[int]process{}
	for line := range strings.Lines(string(must(ps.Output()))) {
		var pid, parent int
		var state string
		must(fmt.Sscan(line, &pid, &parent, &state))
		all[pid] = process{parent, state[0] == 'Z', strings.TrimSpace(line)}
	}
	delete(all, ps.Process.Pid)
	return all
}

// descendants returns the ids of the processes below root.
func descendants(root int) []int {
	all := processes()
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		for pid, p := range all {
			if p.parent == tree[i] {
				tree = append(tree, pid)
			}
		}
	}
	return tree[1:]
}

// wantGone allows only the zombies that are for init to reap.
func wantGone(t *testing.T, pids []int) {
	t.Helper()
	all := processes()
	for _, pid := range pids {
		if p, found := all[pid]; found && (!p.zombie || p.parent == os.Getpid()) {
			t.Errorf("a process is left: %s", p.command)
		}
	}
}
