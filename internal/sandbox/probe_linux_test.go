//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

const probeFlag = "-probe"

// TestMain plays the confined child, which tries each "action target" among its arguments and prints the errors.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != probeFlag {
		goleak.VerifyTestMain(m)
		return
	}
	outcomes := map[string]string{}
	for _, probe := range os.Args[2:] {
		action, target, _ := strings.Cut(probe, " ")
		outcomes[probe] = ""
		if err := actions[action](os.ExpandEnv(target)); err != nil {
			outcomes[probe] = err.Error()
		}
	}
	_ = json.NewEncoder(os.Stdout).Encode(outcomes)
}

func errOf[T any](_ T, err error) error { return err }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var actions = map[string]func(target string) error{
	"read":       func(path string) error { return errOf(os.ReadFile(path)) },
	"list":       func(path string) error { return errOf(os.ReadDir(path)) },
	"write":      func(path string) error { return os.WriteFile(path, []byte("x"), 0o600) },
	"truncate":   func(path string) error { return os.Truncate(path, 0) },
	"open-trunc": func(path string) error { return errOf(os.OpenFile(path, os.O_RDONLY|os.O_TRUNC, 0)) },
	"link":       func(path string) error { return os.Link(path, filepath.Join(os.TempDir(), "link")) },
	"cat":        func(path string) error { return exec.Command("sh", "-c", `cat "$0"`, path).Run() },
	"tcp":        func(address string) error { return errOf(net.Dial("tcp", address)) },
	"udp":        func(address string) error { return errOf(net.Dial("udp", address)) },
	"listen":     func(address string) error { return errOf(net.Listen("tcp", address)) },
	"unix":       func(path string) error { return errOf(net.Dial("unix", path)) },
	"signal":     func(pid string) error { return unix.Kill(must(strconv.Atoi(pid)), 0) },
	"pipe":       func(string) error { return errOf(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) },
	"limits": func(pid string) error {
		return unix.Prlimit(must(strconv.Atoi(pid)), unix.RLIMIT_NOFILE, nil, new(unix.Rlimit))
	},
	"datagram": func(path string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: path})
	},
	"no-capabilities": func(string) error {
		if status := string(must(os.ReadFile("/proc/self/status"))); !strings.Contains(status, "CapPrm:\t0000000000000000") {
			return errors.New(status)
		}
		return nil
	},
	// threads succeeds if any of a process's threads gives its environment away.
	"threads": func(pid string) (err error) {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%s/task/*/environ", pid))) {
			if environ, _ := os.ReadFile(path); len(environ) > 0 {
				return nil
			}
		}
		return os.ErrPermission
	},
}

// try runs probes in a sandbox, or with a nil box outside any, and returns the error of each.
func try(t *testing.T, b *Box, probes []string, meanwhile func(*exec.Cmd) error) (outcomes map[string]string) {
	t.Helper()
	var out strings.Builder
	cmd := exec.Command(self().Path, append([]string{probeFlag}, probes...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), &out, &out
	var err error
	if b == nil {
		cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
		err = cmd.Start()
	} else {
		for name, value := range b.Env() {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		err = b.Run(func() error { return meanwhile(cmd) })
	}
	if err == nil && cmd.ProcessState == nil {
		err = cmd.Wait()
	}
	if err != nil || json.Unmarshal([]byte(out.String()), &outcomes) != nil || len(outcomes) != len(probes) {
		t.Fatalf("the child: %v\n%s", err, &out)
	}
	return outcomes
}

func self() Program { return Program{Path: must(os.Executable()), Lookup: os.LookupEnv} }

// newHome gives the test a home folder of its own, and skips it where there is no sandbox.
func newHome(t *testing.T) string {
	if err := Available(); err != nil {
		t.Skip(err)
	}
	home := realPath(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(home, "run"))
	return home
}

func put(path, content string) string {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(content), 0o700))
	return path
}
