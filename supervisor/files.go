package supervisor

import (
	"crypto/sha256"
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

// maxHashed is the largest file that is read at each look.
const maxHashed = 1 << 20

// stamp tells versions of a file apart: by content, since a save can keep both
// size and time, and a large file by its time. A missing file has the zero stamp.
type stamp struct {
	size, modified int64
	sum            [sha256.Size]byte
}

func stampFiles(paths []string) []stamp {
	stamps := make([]stamp, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() { // reading a pipe would empty it
			continue
		}
		if info.Size() > maxHashed {
			stamps[i] = stamp{size: info.Size(), modified: info.ModTime().UnixNano()}
		} else if content, err := os.ReadFile(path); err == nil {
			stamps[i].sum = sha256.Sum256(content)
		}
	}
	return stamps
}

// watch reloads once the files have changed and then stood still for one interval.
func (rt *Runtime) watch(loaded []stamp) {
	m := rt.manager
	for last := loaded; backoff.Sleep(m.closing, pollInterval); {
		now := stampFiles(rt.files)
		if slices.Equal(now, last) && !slices.Equal(now, loaded) {
			loaded = now
			rt.board.announce(commands.Event{Kind: commands.FilesChanged})
			m.post(func() { m.route(commands.NewReload(m.closing)) })
		}
		last = now
	}
}
