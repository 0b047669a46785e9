package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

const (
	maxIncludeBytes = 1 << 20
	// standIn holds the place of text that a library must not interpret.
	standIn = "\x00"
)

var assignment = lazy.Regexp(`^[A-Za-z_]\w*=`)

func (r *reader) args() {
	switch value := r.at.value.(type) {
	case string:
		r.Args = r.split(r.mask(value))
	case []any:
		r.Args = r.list()
	default:
		r.fail("must be a list of strings")
	}
	if len(r.Args) == 0 {
		r.Args = nil
	}
}

// command is read after "args" and "cwd", which decide what it means.
func (r *reader) command() {
	var words []string
	switch value := r.at.value.(type) {
	case []any:
		words = r.list()
	case string:
		masked, values := r.mask(strings.TrimSpace(value))
		whole, _ := unmask(masked, values)
		if words = []string{whole}; strings.ContainsAny(masked, " \t\"") && !r.at.entry.hasArgs() && !exists(r.locate(whole, true)) {
			words = r.split(masked, values)
			for ; len(words) > 1 && assignment().MatchString(words[0]); words = words[1:] {
				name, value, _ := strings.Cut(words[0], "=")
				r.setEnv(name, value)
			}
		}
	default:
		r.fail("must be a string or a list of strings")
	}
	if len(words) > 0 {
		r.writtenCommand = words[0]
		r.Command, r.Args = r.locate(words[0], false), slices.Concat(words[1:], r.Args)
	}
}

// locate resolves a command that is a relative path. A bare name is left for
// the search of PATH, unless asPath is set. The caller's folder may be a
// stranger's, so no command is taken from it.
func (r *reader) locate(command string, asPath bool) string {
	if !asPath && !strings.ContainsAny(command, "/"+string(filepath.Separator)) {
		return command
	}
	if inCwd := filepath.Join(r.Cwd, command); r.Cwd != "" && !r.cwdIsCallers && !filepath.IsAbs(command) && exists(inCwd) {
		if abs, err := filepath.Abs(inCwd); err == nil {
			return abs
		}
	}
	return r.resolve(command)
}

// resolve makes a path of a file absolute: ~ is the home folder, and the rest
// starts at the project.
func (r *reader) resolve(path string) string {
	switch e := r.at.entry; {
	case e.doc.literal:
	case startsAtHome(path):
		return filepath.Join(r.home(), path[1:])
	case e.project != "" && isRelative(path):
		return filepath.Join(e.project, path)
	}
	return path
}

func startsAtHome(path string) bool {
	return path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")
}

func isRelative(path string) bool {
	return path != "" && !startsAtHome(path) && !filepath.IsAbs(path) && !os.IsPathSeparator(path[0])
}

// mask replaces each variable in line by standIn, and returns their values, so
// that a value stays within its word whatever it holds.
func (r *reader) mask(line string) (masked string, values []string) {
	if strings.Contains(line, standIn) {
		r.fail("holds a NUL character")
		return "", nil
	}
	masked = r.replace(line, func(value string) string {
		values = append(values, value)
		return standIn
	})
	return masked, values
}

// unmask fills in the first of values, and returns the others.
func unmask(masked string, values []string) (string, []string) {
	parts := strings.Split(masked, standIn)
	n := min(len(parts)-1, len(values))
	for i, value := range values[:n] {
		parts[i] += value
	}
	return strings.Join(parts, ""), values[n:]
}

// split cuts a masked line into words as a shell would, but runs nothing.
func (r *reader) split(masked string, values []string) []string {
	if runtime.GOOS == "windows" {
		masked = strings.ReplaceAll(masked, `\`, `\\`)
	}
	var parser shellwords.Parser
	words, err := parser.Parse(masked)
	if err != nil || parser.Position >= 0 {
		r.fail(`has an open quote or needs a shell: give "command" and a list of "args", with "sh", "-c" for a script`)
		return nil
	}
	for i := range words {
		words[i], values = unmask(words[i], values)
	}
	return words
}

func (r *reader) env() {
	if !r.member() {
		return
	}
	if r.at.value == nil {
		delete(r.Env, r.at.member)
		return
	}
	r.setEnv(r.at.member, r.memberText())
}

func (r *reader) setEnv(name, value string) {
	if r.Env == nil {
		r.Env = map[string]string{}
	}
	r.Env[name] = value
}

func (r *reader) inheritEnv() {
	switch r.flagOrValue() {
	case true:
		r.InheritEnv = []string{"*"}
	case false:
		r.InheritEnv = nil
	default:
		r.InheritEnv = r.names()
	}
}

// envVars reads Codex's list, whose items are names or objects with a name.
func (r *reader) envVars() {
	for _, item := range asList(r.at.value) {
		if fields, ok := item.(object); ok {
			item = fields["name"]
		}
		r.at.value = item
		r.InheritEnv = append(r.InheritEnv, r.text())
	}
}

// envKeys reads Goose's names of secrets, which it takes from its environment or its keyring.
func (r *reader) envKeys() {
	for _, name := range r.list() {
		r.InheritEnv = append(r.InheritEnv, name)
		if _, ok := r.loader.Env(name); !ok {
			r.warn("names %s, which is not set: Goose's keyring is not read", label(name))
		}
	}
}

// include returns the text of a file that a setting names.
func (r *reader) include(path string) string {
	if r.refusesUser("a file", path) {
		return ""
	}
	path = r.resolve(path)
	content, err := r.files.get(path, func() (string, error) {
		r.announce(path)
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return "", errors.New("it is not a regular file") // a pipe would block the load
		}
		data, err := readFile(path, maxIncludeBytes)
		if err != nil {
			return "", err
		}
		data, err = toText(data, maxIncludeBytes)
		return string(data), err
	})
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		r.fail("needs the file %q: %v", path, err)
	}
	return r.charge(r.literal(content))
}
