package shell

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/internal/atomicfile"
)

const (
	markVersion = 1
	// markLife is how long a session is told of a loss after its last command.
	markLife = 7 * 24 * time.Hour
)

// markFile is the stored format of a mark.
type markFile struct {
	Version int      `json:"version"`
	Written []string `json:"written"`
}

// marksDir returns the folder of all marks. It is "" with no home folder.
func marksDir() string {
	home := control.HomeDir()
	if home == "" {
		return ""
	}
	return filepath.Join(home, "sessions")
}

// MarkPath returns the file that says where a shell session has written, which outlasts the daemon. It is "" with no home folder.
func MarkPath(config []string, session string) string {
	dir := marksDir()
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, control.Key(append([]string{session}, config...)...)+".json")
}

// ReadMark returns the servers in a mark. There are none if it is missing or has expired.
func ReadMark(path string) []string {
	info, err := os.Stat(path)
	if err != nil || time.Since(info.ModTime()) > markLife {
		return nil
	}
	var file markFile
	data, _ := os.ReadFile(path)
	_ = json.Unmarshal(data, &file) // it is only ever written whole
	return file.Written
}

// RemoveExpiredMarks removes those of sessions that have not come back.
func RemoveExpiredMarks() {
	dir := marksDir()
	if dir == "" {
		return
	}
	marks, _ := os.ReadDir(dir) // there may be none
	for _, mark := range marks {
		if info, err := mark.Info(); err == nil && time.Since(info.ModTime()) > markLife {
			_ = os.Remove(filepath.Join(dir, mark.Name()))
		}
	}
}

// KeepInMark takes from a mark the servers that are not wanted.
func KeepInMark(path string, wanted func(server string) bool) error {
	return writeMark(path, slices.DeleteFunc(ReadMark(path), func(server string) bool { return !wanted(server) }))
}

// writeMark replaces a mark, or with no servers removes it.
func writeMark(path string, written []string) error {
	if path == "" {
		return nil
	}
	if len(written) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, _ := json.Marshal(markFile{markVersion, written}) // strings always encode
	return atomicfile.Write(path, data)
}

// Mark keeps a shell session's file up with the daemon's runtime.
type Mark struct {
	path string

	mu      sync.Mutex
	written []string
}

// OpenMark also returns the servers that the file has.
func OpenMark(path string) (*Mark, []string) {
	written := ReadMark(path)
	return &Mark{path: path, written: written}, written
}

// Update stores the servers that written returns. It calls that under its lock, so that an older list never replaces a newer.
func (m *Mark) Update(written func() []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := written()
	if slices.Equal(now, m.written) {
		_ = os.Chtimes(m.path, time.Time{}, time.Now()) // so that it does not expire; there may be none
		return nil
	}
	err := writeMark(m.path, now)
	if err == nil {
		m.written = now
	}
	return err
}
