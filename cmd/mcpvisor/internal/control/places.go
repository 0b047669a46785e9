package control

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/folders"
)

// DaemonSocket is the name of the daemon's socket.
const DaemonSocket = "daemon.sock"

// HomeDir returns mcpvisor's folder in the home folder, or "" if there is none.
func HomeDir() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, folders.InHome)
}

// dirs returns the folders that may hold sockets. A new one goes in the first.
//
// Many editors do not pass XDG_RUNTIME_DIR on. So a socket there is also linked
// from the home folder, and one in the home folder is also found by those who have the variable.
// Windows has only the home folder, since a link needs a privilege there.
func dirs() (found []string) {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && runtime.GOOS != "windows" {
		found = append(found, filepath.Join(dir, folders.Own))
	}
	if dir := HomeDir(); dir != "" {
		found = append(found, dir)
	}
	return found
}

// MakeDir returns the private folder for new sockets and their locks, which it makes if need be.
func MakeDir() (string, error) {
	all := dirs()
	if len(all) == 0 {
		return "", errors.New("there is no place for a socket: set XDG_RUNTIME_DIR or HOME")
	}
	return all[0], makePrivate(all[0])
}

// StartLock returns the file whose lock is held to start a daemon. It lies in the
// home folder if it can, since only that is the same for all commands.
func StartLock() (string, error) {
	const name = "start.lock"
	if home := HomeDir(); home != "" && makePrivate(home) == nil {
		return filepath.Join(home, name), nil
	}
	dir, err := MakeDir()
	return filepath.Join(dir, name), err
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return checkPrivate(dir)
}

// RealPaths returns what a config is known by. It fails for a file that cannot be read again, such as a pipe.
func RealPaths(files []string) ([]string, error) {
	paths := make([]string, len(files))
	for i, file := range files {
		path, err := filepath.Abs(file)
		if err != nil {
			return nil, err
		}
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist): // what runs for a file that was deleted can still be stopped
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a regular file, so the daemon could not read it", file)
		default:
			if path, err = filepath.EvalSymlinks(path); err != nil {
				return nil, err
			}
		}
		paths[i] = path
	}
	return paths, nil
}

// Key returns a short name for a list of texts, fit for a file.
func Key(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// ServeSocket returns the name of the socket of this process's serve --http.
func ServeSocket(config []string) string {
	return fmt.Sprintf("serve-%s-%d.sock", Key(config...), os.Getpid())
}

// ServeSockets returns the names of those that may be running for a config.
func ServeSockets(config []string) (names []string) {
	seen := map[string]bool{}
	for _, dir := range dirs() {
		entries, _ := os.ReadDir(dir) // it need not exist
		for _, entry := range entries {
			if name := entry.Name(); strings.HasPrefix(name, "serve-"+Key(config...)) && !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	return names
}
