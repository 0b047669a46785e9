package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/folders"
)

var (
	// hostFolders lie in a project, and their files speak of that project.
	hostFolders = []string{
		".aether", ".amazonq", ".amp", ".claude", ".claude-plugin", ".cline", ".codex", ".continue", ".copilot",
		".crush", ".cursor", ".devcontainer", ".factory", ".gemini", ".github", ".goose", ".junie", ".kilocode", ".kiro",
		".mcporter", ".mcpvisor", ".opencode", ".qwen", ".roo", ".trae", ".vs", ".vscode", ".windsurf", ".zed",
	}
	// extensionFiles lie at the root of something that is installed for use in other folders.
	extensionFiles = []string{"gemini-extension.json", "qwen-extension.json"}
	// rootFiles make their folder a project, wherever it lies.
	rootFiles = append([]string{".mcp.json"}, extensionFiles...)
	// configVariables name folders that hold a user's own settings.
	configVariables = []string{"XDG_CONFIG_HOME", "APPDATA", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME"}
)

// projectOf returns the folder that a file's relative paths start from.
func projectOf(file string) string {
	dir := filepath.Dir(file)
	parent := filepath.Dir(dir)
	switch {
	case slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, dir):
		return "" // standard input and the shell's <(...) lie in no project
	case slices.Contains(hostFolders, filepath.Base(dir)):
		return parent
	case slices.Contains(hostFolders, filepath.Base(parent)) && !slices.Contains(rootFiles, filepath.Base(file)):
		return filepath.Dir(parent) // as for .kiro/settings/mcp.json
	}
	return dir
}

// userFolders are where the user's own files lie. Loader.Env and the system
// may disagree about them, and then both count.
type userFolders struct {
	homes, configs []string
}

func findUserFolders(env func(string) (string, bool)) userFolders {
	named, _ := env("HOME")
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	u := userFolders{homes: []string{named, home}, configs: []string{config}}
	for _, name := range configVariables {
		dir, _ := env(name)
		u.configs = append(u.configs, dir)
	}
	isUnset := func(dir string) bool { return dir == "" }
	u.homes = slices.Compact(slices.DeleteFunc(u.homes, isUnset))
	u.configs = slices.DeleteFunc(u.configs, isUnset)
	for _, home := range u.homes {
		u.configs = append(u.configs, filepath.Join(home, ".config"), filepath.Join(home, "Library", "Application Support"))
	}
	return u
}

// exposedBy reports whether a server that may use dir could reach the home
// folder, or our own with its token store.
func (u userFolders) exposedBy(dir string) bool {
	holdsHome := func(home string) bool { return holds(dir, home) }
	touchesOurs := func(config string) bool {
		ours := filepath.Join(config, folders.Own)
		return holds(dir, ours) || holds(ours, dir)
	}
	return slices.ContainsFunc(u.homes, holdsHome) || slices.ContainsFunc(u.configs, touchesOurs)
}

// own reports whether d is a user-level file: one that speaks for every folder
// that the user works in, and not for the one that it lies in.
func (u userFolders) own(d *document) bool {
	isBelowProject := func(home string) bool { return holds(d.project, filepath.Dir(home)) && !sameFolder(d.project, home) }
	switch {
	case d.project == "", slices.ContainsFunc(u.homes, isBelowProject):
		return false // as for /mcp.json in a container
	case u.exposedBy(d.project):
		return true
	case d.project != filepath.Dir(d.abs), slices.Contains(rootFiles, filepath.Base(d.abs)):
		return false // a project or plugin, even if it lies among settings
	}
	for dir := d.project; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		inHome := func(home string) bool { return sameFolder(home, filepath.Dir(dir)) }
		if strings.HasPrefix(filepath.Base(dir), ".") && slices.ContainsFunc(u.homes, inHome) {
			return true
		}
	}
	return slices.ContainsFunc(u.configs, func(config string) bool { return holds(config, d.project) })
}

// holds reports whether path is folder or lies in it, as written or through links.
func holds(folder, path string) bool {
	resolved, _ := filepath.EvalSymlinks(path)
	for _, dir := range slices.Compact([]string{path, cmp.Or(resolved, path)}) {
		for below := ""; dir != below; below, dir = dir, filepath.Dir(dir) {
			if sameFolder(folder, dir) {
				return true
			}
		}
	}
	return false
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return filepath.Clean(a) == filepath.Clean(b)
	}
	return os.SameFile(infoA, infoB)
}

// callerFolder returns the folder that the caller works in, or "" if no server may have it unasked.
func (s *session) callerFolder() string {
	if s.loader.Project == "" || s.user.exposedBy(s.loader.Project) {
		return ""
	}
	return s.loader.Project
}

// workspace returns ${workspaceFolder}, which the current setting spells as name.
func (r *reader) workspace(name string) string {
	e := r.at.entry
	if !e.userLevel && !slices.Contains(extensionFiles, filepath.Base(e.doc.abs)) {
		return cmp.Or(e.project, r.loader.Project)
	}
	r.usedCaller = true
	if r.caller() == "" {
		r.fail("needs ${%s}, which is not set in the home folder or above it: start in a project's folder", name)
	}
	return r.caller()
}

// cwd reads the working folder. In a user-level file a relative one starts at the caller's.
func (r *reader) cwd() {
	r.usedCaller = false
	path := r.text()
	if r.at.entry.userLevel && isRelative(path) {
		r.usedCaller = true
		if r.caller() == "" && filepath.Clean(path) != "." {
			r.fail("is relative to the caller's folder, which is not used in the home folder or above it: write ~/ before it, or start in a project's folder")
			return
		}
		path = filepath.Join(r.defaultCwd(r.at.entry), path)
	}
	r.Cwd, r.cwdIsCallers = r.resolve(path), r.usedCaller
}

// defaultCwd returns where the child of e runs if its entry does not say.
func (r *reader) defaultCwd(e *entry) string {
	if !e.userLevel {
		return e.project // relative arguments then mean the same wherever the host runs
	}
	if r.caller() != "" {
		return r.caller()
	}
	dir, err := r.makePrivateFolder()
	if err != nil {
		r.Problems = append(r.Problems, fmt.Sprintf(`the server needs a "cwd", since no private folder can be made for it: %v`, err))
		return ""
	}
	r.Warnings = append(r.Warnings, `the server runs in a private folder, to keep it out of the home folder: start in a project's folder, or set "cwd"`)
	return dir
}

// makePrivateFolder returns a folder that is this server's alone, and the same
// at each load. It is among the user's state and not in the cache, which may be
// cleared under a running server, or in a temporary folder, which others can write.
func (r *reader) makePrivateFolder() (string, error) {
	state, _ := r.loader.Env("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		if len(r.user.homes) == 0 {
			return "", errors.New("there is no home folder")
		}
		state = filepath.Join(r.user.homes[0], ".local", "state")
	}
	sum := sha256.Sum256([]byte(r.Name))
	dir := filepath.Join(state, "mcpvisor", "work", fmt.Sprintf("%.32s-%x", plainName(r.Name), sum[:4]))
	return dir, os.MkdirAll(dir, 0o700)
}
