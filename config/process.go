package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"github.com/mattn/go-shellwords"
)

const (
	maxIncludeBytes = 1 << 20
	// standIn holds the place of text that a library must not interpret.
	standIn = "\x00"
)

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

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
			for ; len(words) > 1 && assignment.MatchString(words[0]); words = words[1:] {
				name, value, _ := strings.Cut(words[0], "=")
				r.setEnv(name, value)
			}
		}
	default:
		r.fail("must be a string or a list of strings")
	}
	if len(words) > 0 {
		r.Command, r.Args = r.locate(words[0], false), slices.Concat(words[1:], r.Args)
	}
}

// locate resolves a command that is a relative path. A bare name is left for
// the search of PATH, unless asPath is set.
func (r *reader) locate(command string, asPath bool) string {
	if !asPath && !strings.ContainsAny(command, "/"+string(filepath.Separator)) {
		return command
	}
	if inCwd := filepath.Join(r.Cwd, command); r.Cwd != "" && !filepath.IsAbs(command) && exists(inCwd) {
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
	case e.doc.literal || path == "":
	case path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/"):
		return filepath.Join(r.home(), path[1:])
	case e.project != "" && !filepath.IsAbs(path) && !os.IsPathSeparator(path[0]):
		return filepath.Join(e.project, path)
	}
	return path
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
	switch r.at.value {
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

// envFile reads dotenv files. Their values are literal, as in VS Code: godotenv
// would drop the end of a password such as pa$SWORD.
func (r *reader) envFile() {
	before := len(r.Problems)
	for _, path := range r.list() {
		if path == "" || len(r.Problems) > before {
			continue
		}
		content := r.include(path)
		vars, err := godotenv.Unmarshal(strings.ReplaceAll(content, "$", standIn) + "\n")
		if err != nil { // it quotes the file
			r.fail("names a file with a line that is not NAME=value, or with an open quote: %q", r.resolve(path))
			continue
		}
		for name, value := range vars {
			r.setEnv(name, strings.ReplaceAll(value, standIn, "$"))
		}
	}
}

// include returns the text of a file that a setting names.
func (r *reader) include(path string) string {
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
	return r.charge(content)
}
