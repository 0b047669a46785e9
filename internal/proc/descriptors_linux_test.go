package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// withoutDescriptors runs f while this process can open nothing.
func withoutDescriptors(f func()) {
	var limit unix.Rlimit
	must(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max})) // the standard streams
	defer func() { must(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	f()
}

func TestTreeEndsWithNoDescriptorFree(t *testing.T) {
	for _, launcher := range []string{"launch", "regroup"} {
		t.Run(launcher, func(t *testing.T) {
			p, helper := startReady(t, launcher, "stubborn")
			withoutDescriptors(p.Close)
			// With no descriptor, Close can see that it has let go of its program, which is just before it is a zombie.
			if runningByLinks(helper) {
				kill(helper)
				t.Error("the helper outlived Close")
			}
		})
	}
}

func TestServerMaySaveWithNoDescriptorFree(t *testing.T) {
	for _, c := range []struct {
		launcher, server string
		grace            time.Duration
	}{
		{"launch-and-leave", "save", patient},
		{"regroup", "save-on-term", time.Second},
	} {
		t.Run(fmt.Sprint(c.launcher, " ", c.server), func(t *testing.T) {
			saved := filepath.Join(t.TempDir(), "saved")
			p, server := startReady(t, c.launcher, c.server, saved)
			withoutDescriptors(func() { promptly(t, func() { p.Stop(c.grace) }) })
			if _, err := os.Stat(saved); err != nil {
				kill(server)
				t.Error(err)
			}
		})
	}
}
