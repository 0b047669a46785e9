//go:build interop && unix

package interop_test

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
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
