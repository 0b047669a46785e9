//go:build linux || darwin

package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// standInEngine plays docker. Its "container" is the file $STATE/running, which holds its label.
const standInEngine = `#!/bin/sh
[ "$1 $2" = "--context it's" ] && [ -e in-the-folder ] || exit 64
shift 2
case $1 in
run) echo "label=$3" >"$STATE/running"; shift 3; echo "$*" >"$STATE/arguments"; echo $$; exec sleep 60 ;;
ps) [ ! -e "$STATE/down" ] || exit 1; [ "$2 $3 $4" != "-q --filter $(cat "$STATE/running")" ] || echo c0ffee ;;
stop) [ "$*" = "stop -t 1 c0ffee" ] && rm "$STATE/running" ;;
esac
`

func init() {
	systemModes["container-host"] = func(args []string) {
		p, err := Start(containerSpec(args[0]))
		must(err)
		var pid int
		_, err = fmt.Fscanln(p.Stdout, &pid)
		must(err)
		fmt.Println(p.PID(), pid)
		time.Sleep(2 * patient)
	}
}

// installEngine returns the stand-in's folder, whose name a shell would trip over.
func installEngine(t *testing.T) (dir string) {
	dir = filepath.Join(t.TempDir(), "a 'b'\n$(c)")
	must(os.Mkdir(dir, 0o700))
	must(os.WriteFile(filepath.Join(dir, "docker"), []byte(standInEngine), 0o700))
	must(os.WriteFile(filepath.Join(dir, "in-the-folder"), nil, 0o600))
	return dir
}

func containerSpec(dir string) Spec {
	return Spec{
		Command: filepath.Join(dir, "docker"), Args: []string{"--context", "it's", "run", "-i", "--rm", "image", "run"},
		Dir: dir, Env: map[string]string{"STATE": dir, "not-a-name": "x"},
	}
}

func containerRuns(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "running"))
	return err == nil
}

func startContainer(t *testing.T) (p *Process, dir string) {
	dir = installEngine(t)
	p = start(t, containerSpec(dir))
	if _, err := fmt.Fscanln(p.Stdout, new(int)); err != nil || !containerRuns(dir) {
		t.Fatal("no container:", err)
	}
	return p, dir
}

func TestContainerStopsAfterItsClientIsKilled(t *testing.T) {
	p, dir := startContainer(t)
	if got, _ := os.ReadFile(filepath.Join(dir, "arguments")); string(got) != "-i --rm image run\n" {
		t.Errorf("the entry's own arguments became %q", got)
	}
	kill(p.PID())
	if err := p.ContainerError(); err != nil || containerRuns(dir) {
		t.Errorf("the container was not stopped: %v", err)
	}
	if hostGuard.users != 0 {
		t.Error("the container holds on to the watcher")
	}
}

func TestContainerStopsAfterTheHostIsKilled(t *testing.T) {
	dir := installEngine(t)
	host := helper([]string{"container-host", dir})
	startHost(t, host)
	if !containerRuns(dir) {
		t.Fatal("no container")
	}
	must(host.Process.Kill())
	eventually(t, "the container stops", func() bool { return !containerRuns(dir) })
}

func TestEngineThatFailsIsReported(t *testing.T) {
	p, dir := startContainer(t)
	must(os.WriteFile(filepath.Join(dir, "down"), nil, 0o600))
	if err := p.ContainerError(); err == nil || !strings.Contains(err.Error(), "label="+containerLabel) {
		t.Errorf("got %v, want an error that names the label", err)
	}
}

func TestSandboxedCommandIsNeverRunOutsideItsSandbox(t *testing.T) {
	cmd := command{path: filepath.Join(installEngine(t), "docker"), args: []string{"run", "image"}, box: new(sandbox.Box)}
	if c := labelContainer(&cmd); c != nil {
		c.forget()
		t.Error("it would be run to stop its container")
	}
}

func TestFindRun(t *testing.T) {
	for line, want := range map[string][2]int{
		"docker run image":                  {0, 0},
		"/bin/podman container run image":   {0, 1},
		"Docker.exe -H tcp://h --tls run a": {3, 3},
		"docker --context=run -Hx run a":    {2, 2},
		"docker --context run run a":        {2, 2},
		"podman --remote -c name run a":     {3, 3},
		"docker -D compose run service":     {0, -1},
		"docker exec -i name run":           {0, -1},
		"docker mcp gateway run":            {0, -1},
		"docker --context":                  {0, -1},
		"docker":                            {0, -1},
		"npm run server":                    {0, -1},
	} {
		words := strings.Fields(line)
		if globals, run := findRun(words[0], words[1:]); [2]int{globals, run} != want {
			t.Errorf("%s: got %d, %d; want %v", line, globals, run, want)
		}
	}
}
