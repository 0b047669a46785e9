package supervisor

import (
	"os"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

// pollInterval is how often watched files are looked at. Polling follows
// symlinks and renames by itself, and works on network and container mounts,
// where change notifications do not.
const pollInterval = 250 * time.Millisecond

// stampFiles returns nil for a file that is missing.
func stampFiles(paths []string) []os.FileInfo {
	stamps := make([]os.FileInfo, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, info) { // Windows reads the file's identity only when asked
			stamps[i] = info
		}
	}
	return stamps
}

func sameStamps(a, b []os.FileInfo) bool {
	return slices.EqualFunc(a, b, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
	})
}

// watch reloads once the files have changed and then stood still for one interval.
func (rt *Runtime) watch(loaded []os.FileInfo) {
	m := rt.manager
	for last := loaded; backoff.Sleep(m.closing, pollInterval); {
		now := stampFiles(rt.files)
		if sameStamps(now, last) && !sameStamps(now, loaded) {
			loaded = now
			m.post(func() { m.route(commands.NewReload(m.closing)) })
		}
		last = now
	}
}
