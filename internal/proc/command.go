package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// ErrNotFound means that the command does not exist or cannot be executed, so
// that trying again cannot help.
var ErrNotFound = errors.New("command not found or not executable")

// fallbackPath is searched on Unix when the child has no PATH at all.
const fallbackPath = "/usr/local/bin:/usr/bin:/bin"

// command is a Spec made ready for the operating system.
type command struct {
	path string // absolute
	args []string
	dir  string // absolute, or empty for the host's
	env  []string

	sys        *syscall.SysProcAttr // the hook's, or nil
	extraFiles []*os.File
	openFiles  int
	box        *sandbox.Box // nil without a sandbox
}

func resolve(spec Spec, env variables) (command, error) {
	dir, err := workingDir(spec.Dir)
	if err != nil {
		return command{}, err
	}
	search, ok := env.get("PATH")
	if !ok && runtime.GOOS != "windows" {
		search = fallbackPath
	}
	path, err := find(spec.Command, dir, search)
	if err != nil {
		return command{}, err
	}
	return command{path: path, args: spec.Args, dir: dir, env: env.list()}, nil
}

func workingDir(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	// Looking inside also proves that it is a directory that may be entered.
	if _, err := os.Stat(dir + string(filepath.Separator) + "."); err != nil {
		return "", fmt.Errorf("working directory %q: %w", dir, cause(err))
	}
	return filepath.Abs(dir)
}

// find returns the absolute path of the program that name means in dir.
func find(name, dir, search string) (string, error) {
	if filepath.Base(name) != name {
		path, err := executable(dir, name)
		if err != nil {
			return "", fmt.Errorf("%w: %q: %w", ErrNotFound, name, cause(err))
		}
		return path, nil
	}
	var hint string
	for _, folder := range filepath.SplitList(search) {
		// A shell takes an empty entry for the current folder, but it is
		// nearly always the trace of an unset variable.
		if folder == "" {
			continue
		}
		candidate := filepath.Join(folder, name)
		path, err := executable(dir, candidate)
		if err == nil {
			return path, nil
		}
		if hint == "" && errors.Is(err, fs.ErrPermission) {
			hint = fmt.Sprintf(" (%q: %v)", candidate, cause(err))
		}
	}
	return "", fmt.Errorf("%w: %q on PATH %q%s", ErrNotFound, name, search, hint)
}

func executable(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		var err error
		if path, err = filepath.Abs(filepath.Join(dir, path)); err != nil {
			return "", err
		}
	}
	return exec.LookPath(path)
}

// cause strips the wrappers that would repeat a path already named.
func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
