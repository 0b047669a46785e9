//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func open(t *testing.T, rules Rules, program Program, abi int) *Box {
	t.Helper()
	b, err := newBox(rules, program, abi)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

func listen(t *testing.T, network, address string) string {
	if network == "udp" || network == "unixgram" {
		conn := must(net.ListenPacket(network, address))
		t.Cleanup(func() { _ = conn.Close() })
		return conn.LocalAddr().String()
	}
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// An older kernel is played by using only what its version of Landlock has.
func TestRefusals(t *testing.T) {
	for _, abi := range []int{1, abiRefer, abiTruncate, abiScopes, abiSocketPaths} {
		for _, network := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d,%v", abi, network), func(t *testing.T) { testRefusals(t, abi, network) })
		}
	}
}

func testRefusals(t *testing.T, abi int, network bool) {
	home := newHome(t)
	if must(landlockABI()) < abi {
		t.Skip("this kernel's Landlock is older")
	}
	secret, tokens := put(home+"/.ssh/key", "k"), put(home+"/.config/mcpvisor/tokens/a", "t")
	readable, writable := put(home+"/docs/a", "a"), put(home+"/data/a", "a")
	put(home+"/.mcpvisor/lock", "")
	host := strconv.Itoa(os.Getpid())
	rules := Rules{Read: []string{home + "/docs"}, Write: []string{home + "/data"}, Network: network}
	b := open(t, rules, self(), abi)
	rules.Owner = "another"
	other := open(t, rules, self(), abi)

	allowed := []string{
		"read " + readable, "cat " + readable, "read " + writable, "write " + home + "/data/new", "write " + writable,
		"write $TMPDIR/a", "write $XDG_CACHE_HOME/a", "write /dev/null", "read /proc/self/environ", "pipe", "no-capabilities",
	}
	refused := []string{
		"read " + secret, "cat " + secret, "link " + secret, "read " + tokens, "list " + home, "write " + home + "/new",
		"write " + readable, "truncate " + readable, "open-trunc " + readable, "truncate " + secret,
		"read " + put(t.TempDir()+"/a", "a"), "read " + put(other.temp+"/a", "a"), "read " + put(other.cache+"/a", "a"),
		"read /proc/" + host + "/environ", "threads " + host, "limits " + host,
		"unix " + listen(t, "unix", home+"/.mcpvisor/d.sock"),
		"unix " + listen(t, "unix", home+"/docs/s"),
		"unix " + listen(t, "unix", "@"+home),
		"datagram " + listen(t, "unixgram", home+"/g"),
	}
	allowIf := func(allow bool, probes ...string) {
		if allow {
			allowed = append(allowed, probes...)
		} else {
			refused = append(refused, probes...)
		}
	}
	allowIf(network, "tcp "+listen(t, "tcp", "127.0.0.1:0"), "udp "+listen(t, "udp", "127.0.0.1:0"), "listen 127.0.0.1:0")
	allowIf(abi < abiScopes, "signal "+host)
	allowIf(abi >= abiSocketPaths, "unix "+listen(t, "unix", home+"/data/s"))

	for probe, err := range try(t, b, slices.Concat(allowed, refused), (*exec.Cmd).Start) {
		if (err == "") != slices.Contains(allowed, probe) {
			t.Errorf("%s: got the error %q", probe, err)
		}
	}
	for probe, err := range try(t, nil, refused, nil) {
		if err != "" {
			t.Errorf("%s fails outside a sandbox too: %s", probe, err)
		}
	}
}

func TestTheForkingThreadShowsTheChildNothing(t *testing.T) {
	newHome(t)
	b := open(t, Rules{}, self(), must(landlockABI()))
	// Run keeps the thread alive for the child's whole life.
	for probe, err := range try(t, b, []string{"threads " + strconv.Itoa(os.Getpid())}, (*exec.Cmd).Run) {
		if err == "" {
			t.Errorf("%s was allowed", probe)
		}
	}
	for _, path := range must(filepath.Glob("/proc/self/task/*/status")) {
		status, _ := os.ReadFile(path)
		if strings.Contains(string(status), "NoNewPrivs:\t1") && must(unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)) == 0 {
			t.Errorf("a thread of the host is still confined: %s", path)
		}
	}
	if must(unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)) != 1 {
		t.Error("the host can no longer be debugged")
	}
}

func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as one")
	}
	const nobody = 65534
	dir := must(os.MkdirTemp("", "u"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	program := put(dir+"/test", string(must(os.ReadFile(self().Path))))
	must(0, errors.Join(os.Chown(dir, nobody, nobody), os.Chown(program, nobody, nobody)))
	cmd := exec.Command(program, "-test.run", "TestRefusals|TestTheForkingThread|TestClose")
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestCloseRemovesOnlyTheTemporaryFolder(t *testing.T) {
	newHome(t)
	b := open(t, Rules{}, self(), 1)
	kept := put(b.cache+"/a", "")
	put(b.temp+"/locked/a", "")
	must(0, os.Chmod(b.temp+"/locked", 0))
	b.Close()
	if exists(b.temp) || !exists(kept) || open(t, Rules{}, self(), 1).cache != b.cache {
		t.Errorf("the temporary folder is there: %v; the cache: %v", exists(b.temp), exists(kept))
	}
}

func TestTheFilterShutsTheWaysAroundIt(t *testing.T) {
	var program []bpf.Instruction
	for _, i := range callFilter(abiSocketPaths, true) {
		program = append(program, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm := must(bpf.NewVM(program))
	own := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	for name, c := range map[string]struct {
		arch, number, arg uint32
		want              filter
	}{
		"an ordinary call":  {own, unix.SYS_READ, 0, allow},
		"an IP socket":      {own, unix.SYS_SOCKET, unix.AF_INET6, allow},
		"i386's numbers":    {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, absent},
		"arm's numbers":     {unix.AUDIT_ARCH_ARM, unix.SYS_READ, 0, absent},
		"x32's numbers":     {own, unix.SYS_SOCKET | x32Bit, 0, absent},
		"io_uring":          {own, unix.SYS_IO_URING_SETUP, 0, absent},
		"a VM's host":       {own, unix.SYS_SOCKET, unix.AF_VSOCK, deny},
		"raw packets":       {own, unix.SYS_SOCKET, unix.AF_PACKET, deny},
		"ptrace":            {own, unix.SYS_PTRACE, 0, deny},
		"the user's keys":   {own, unix.SYS_KEYCTL, 0, deny},
		"shared memory ids": {own, unix.SYS_SHMAT, 0, deny},
	} {
		data := make([]byte, 64) // this machine loads words as a network does
		binary.BigEndian.PutUint32(data[numberAt:], c.number)
		binary.BigEndian.PutUint32(data[archAt:], c.arch)
		binary.BigEndian.PutUint32(data[argsAt:], c.arg)
		if got := uint32(must(vm.Run(data))); got != c.want[0].K {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want[0].K)
		}
	}
}

func TestRulesThatCannotHoldAreRefused(t *testing.T) {
	home := newHome(t)
	put(home+"/project/.env", "")
	put(home+"/.ssh/key", "")
	put(home+"/store/a", "")
	must(0, os.Symlink(home, home+"/alias"))
	must(0, os.Symlink(home+"/.ssh", home+"/project/planted"))
	project, socket := []string{home + "/project"}, listen(t, "unix", home+"/s")
	for name, c := range map[string]struct {
		rules Rules
		want  string
	}{
		"the home folder":     {Rules{Read: []string{home}}, "mcpvisor/tokens"},
		"through a link":      {Rules{Read: []string{home + "/alias/.config"}}, "mcpvisor/tokens"},
		"the socket":          {Rules{Write: []string{home + "/.mcpvisor/daemon.sock"}}, "/.mcpvisor, where"},
		"the runtime folder":  {Rules{Read: []string{home + "/run"}}, "run/mcpvisor"},
		"others' caches":      {Rules{Write: []string{home + "/.cache"}}, ".cache/mcpvisor"},
		"a host's own store":  {Rules{Read: []string{home + "/store"}, Private: []string{home + "/store/tokens"}}, "store/tokens"},
		"a store in /usr":     {Rules{Private: []string{"/usr/bin"}}, "every sandbox may read"},
		"what is missing":     {Rules{Read: []string{home + "/absent"}}, "does not exist"},
		"a planted link":      {Rules{Write: project, Read: []string{home + "/project/planted"}}, "which the server can change"},
		"the same, to write":  {Rules{Write: append(project, home+"/project/planted")}, "which the server can change"},
		"a socket":            {Rules{Write: []string{socket}}, "needs Landlock ABI 9, and this kernel has 6"},
		"a hole":              {Rules{Write: project, DenyWrite: []string{home + "/project/.env"}}, "cannot be denied"},
		"a hole by a pattern": {Rules{Read: project, DenyRead: []string{home + "/**/.env"}}, "cannot be denied"},
	} {
		if _, err := newBox(c.rules, self(), abiScopes); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	open(t, Rules{Read: project, DenyRead: []string{home + "/.ssh"}, DenyWrite: project}, self(), abiScopes)
}

func TestAProgramsOwnFiles(t *testing.T) {
	home := newHome(t)
	for _, name := range []string{
		".ssh/key", "loose.js", "package.json", "project/.env", "project/server.js", "project/package.json", "project/node_modules/a/a.js",
		"tool/package.json", "tool/.env", "tool/dist/main.js", "tool/dist/part.js", "tool/node_modules/b/b.js",
		".nvm/versions/node/v1/bin/node", ".nvm/versions/node/v1/lib/a", "venv/pyvenv.cfg", "venv/lib/a", "py/bin/python", "py/lib/a",
	} {
		put(filepath.Join(home, name), "")
	}
	put(home+"/project/node_modules/a/cli", "#!/usr/bin/env -S node --flag\n")
	put(home+"/project/rewritten", "#!"+home+"/.ssh/key\n")
	put(home+"/venv/bin/server", "#!"+home+"/venv/bin/python\n")
	must(0, os.Symlink(home+"/py/bin/python", home+"/venv/bin/python"))
	must(0, os.Symlink(home+"/.ssh/key", home+"/project/planted.js"))
	t.Setenv("PATH", home+"/.nvm/versions/node/v1/bin")

	const node = ".nvm/versions/node/v1/bin/node"
	for _, c := range []struct{ command, writable, open, shut string }{
		{"project/node_modules/a/cli", "data", "project/node_modules/a/a.js .nvm/versions/node/v1/lib/a", "project/.env"},
		{node + " server.js", "data", "project/server.js project/node_modules/a/a.js", "project/.env package.json"},
		{node + " ../tool/dist/main.js", "data", "tool/dist/part.js tool/node_modules/b/b.js tool/package.json", "tool/.env"},
		{node + " ../loose.js", "data", "loose.js", "package.json"},
		{"venv/bin/server", "data", "venv/lib/a py/bin/python py/lib/a", "loose.js"},
		{node + " planted.js", "project", "", ""},
		{"project/rewritten", "project", "", ""},
	} {
		words := strings.Fields(c.command)
		program := Program{Path: filepath.Join(home, words[0]), Args: words[1:], Dir: home + "/project", Lookup: os.LookupEnv}
		found := programFiles(program, findPlaces(os.LookupEnv, nil), []string{filepath.Join(home, c.writable)})
		for _, name := range strings.Fields(c.open + " " + c.shut + " .ssh/key") {
			if got := anyHolds(found, filepath.Join(home, name)); got != slices.Contains(strings.Fields(c.open), name) {
				t.Errorf("%s: %s is open: %v, with %q", c.command, name, got, found)
			}
		}
	}
}

func TestEachWorkingFolderHasItsOwnCache(t *testing.T) {
	newHome(t)
	t.Chdir(t.TempDir())
	first := open(t, Rules{}, self(), 1)
	t.Chdir(t.TempDir())
	if second := open(t, Rules{}, self(), 1); second.cache == first.cache {
		t.Errorf("both have %s", first.cache)
	}
}
