package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// wrappers hold the entries. Within a file, a later one wins.
	wrappers = []string{"mcp", "mcp.servers", "servers", "context_servers", "mcp_servers", "mcpServers"}
	// sections are the top-level keys that belong to the gateway.
	sections = []string{"auth", "authorization", "audit", "gateway"}
	// settingsFiles hold much besides servers, so only a wrapper marks one there.
	settingsFiles = []string{"settings.json", "settings.local.json", ".claude.json", "opencode.json", "opencode.jsonc", "crush.json", ".crush.json"}
	// hostFolders lie in a project, and their files speak of that project.
	hostFolders = []string{".vscode", ".cursor", ".windsurf", ".gemini", ".roo", ".zed", ".codex", ".aether", ".claude", ".claude-plugin", ".opencode", ".cline", ".github", ".mcpvisor"}
)

// A document is one decoded file, or its equal in bytes or Go values.
type document struct {
	path    string // as given; empty unless it is a file
	abs     string
	project string // what relative paths start from; empty unless it is a file
	literal bool   // it came from Go values, so nothing is expanded
	root    object
	repeats map[string][]string // the first repeated key path under each top-level key and each member of one

	dialect *dialect
	guessed bool // only telltale keys speak for the dialect
	entries []*entry
	inputs  map[string]Input
}

// An entry is what one document says under one server's name.
type entry struct {
	doc     *document
	name    string
	wrapper string
	project string
	value   any
	// tentative marks a member that is no server by itself, but may amend one.
	tentative bool

	settings []setting
	warnings []string
	defines  bool // it says how to reach the server, or tries to
	foreign  bool // it has keys that we do not know
}

// open decodes a source that is a path, bytes or a map.
func open(source any) (*document, error) {
	d := &document{}
	var err error
	switch s := source.(type) {
	case string:
		err = d.read(s)
	case []byte:
		err = d.decode(s)
	case map[string]any:
		d.literal = true
		if s != nil {
			err = d.decodeValue(s)
		}
	default:
		err = fmt.Errorf("a source is a path, []byte, Server, []Server, map[string]Server or map[string]any, not %T", source)
	}
	if err != nil {
		return nil, d.blame(err)
	}
	return d, nil
}

func (d *document) read(path string) error {
	if strings.HasPrefix(strings.TrimSpace(path), "{\"") || strings.Contains(path, "\n") || strings.Contains(path, `":`) {
		return errors.New("a string names a file: pass the text itself as []byte") // and the error of Open would quote it
	}
	data, err := readFile(path, maxFileBytes)
	if err != nil {
		return err
	}
	d.path = path
	if d.abs, err = filepath.Abs(path); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe lies in no project
		d.project = filepath.Dir(d.abs)
		if slices.Contains(hostFolders, filepath.Base(d.project)) {
			d.project = filepath.Dir(d.project)
		}
	}
	return d.decode(data)
}

// blame names the document in err.
func (d *document) blame(err error) error {
	if syntax, ok := errors.AsType[*SyntaxError](err); ok {
		syntax.File = d.path
		return syntax
	}
	return fmt.Errorf("%s: %w", cmp.Or(d.path, "config"), err)
}

func (d *document) noteRepeat(path []string) {
	if isComment(path[len(path)-1]) {
		return
	}
	if d.repeats == nil {
		d.repeats = map[string][]string{}
	}
	owner := strings.Join(path[:min(len(path), 2)], ".")
	if d.repeats[owner] == nil {
		d.repeats[owner] = slices.Clone(path)
	}
}

func isComment(name string) bool {
	return strings.HasPrefix(name, "//") || strings.HasPrefix(name, "#") || strings.HasPrefix(name, "_comment") || name == "$comment" || name == "comment"
}

// findEntries collects the entries of d. Of the per-project lists in Claude
// Code's file, only that of the project in use counts.
func (d *document) findEntries(project string) error {
	wrapped := false
	for _, wrapper := range wrappers {
		value := lookup(d.root, wrapper)
		if value == nil || launches(value) { // the latter is a server that bears a wrapper's name
			continue
		}
		wrapped = true
		if err := d.unwrap(wrapper, value, d.project); err != nil {
			return err
		}
	}
	if dir, settings := d.projectSettings(project); settings["mcpServers"] != nil {
		return d.unwrap("mcpServers", settings["mcpServers"], dir)
	}
	if wrapped {
		return nil
	}
	return d.findUnwrapped()
}

func (d *document) unwrap(wrapper string, value any, project string) error {
	members, ok := value.(object)
	if list, isList := value.([]any); isList {
		members, ok = byName(list)
	}
	if !ok {
		return fmt.Errorf("%q must be an object with a member for each server", wrapper)
	}
	// Beside another wrapper, and around one, "mcp" holds the host's settings.
	settings := wrapper == "mcp" && (d.root["mcpServers"] != nil || members["servers"] != nil)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		_, isObject := members[name].(object)
		if !isObject && (wrapper == "mcp" || isComment(name) || name == "$schema") || settings && !launches(members[name]) {
			continue
		}
		if strings.TrimSpace(name) == "" {
			return fmt.Errorf("a server in %q has no name", wrapper)
		}
		d.add(&entry{name: name, wrapper: wrapper, project: project, value: members[name]})
	}
	return nil
}

func (d *document) findUnwrapped() error {
	if launches(d.root) && d.root["args"] != nil {
		return errors.New(`the server has no name: write {"mcpServers": {"NAME": {...}}}`)
	}
	for _, name := range slices.Sorted(maps.Keys(d.root)) {
		members, isObject := d.root[name].(object)
		switch {
		case !isObject || slices.Contains(sections, name) || strings.TrimSpace(name) == "":
		case !launches(members) && nearest(name, []string{"mcpServers", "servers", "context_servers"}) != "" &&
			slices.ContainsFunc(slices.Collect(maps.Values(members)), launches):
			return fmt.Errorf(`unknown key %q: did you mean "mcpServers"?`, name)
		case !slices.Contains(settingsFiles, filepath.Base(d.abs)):
			d.add(&entry{name: name, project: d.project, value: members, tentative: !launches(members)})
		}
	}
	return nil
}

func (d *document) add(e *entry) {
	e.doc = d
	e.flatten()
	for _, owner := range []string{e.wrapper, strings.TrimPrefix(e.wrapper+"."+e.name, ".")} {
		if path := d.repeats[owner]; path != nil {
			e.warnings = append(e.warnings, fmt.Sprintf("%q is given twice: the last one counts", label(path[len(path)-1])))
		}
	}
	d.entries = append(d.entries, e)
}

// projectSettings returns Claude Code's settings for the project that dir lies
// in: the nearest listed folder, up to the root of its repository.
func (d *document) projectSettings(dir string) (string, object) {
	projects, _ := d.root["projects"].(object)
	for len(projects) > 0 && dir != "" {
		for _, spelling := range []string{dir, filepath.ToSlash(dir)} {
			if settings, ok := projects[spelling].(object); ok {
				return dir, settings
			}
		}
		if exists(filepath.Join(dir, ".git")) || dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return "", nil
}

// lookup returns the value at a dotted path, which may also be written as one key.
func lookup(members object, path string) any {
	if value, ok := members[path]; ok {
		return value
	}
	outer, inner, _ := strings.Cut(path, ".")
	nested, _ := members[outer].(object)
	return nested[inner]
}

// byName turns a list of entries that carry their names into an object.
func byName(list []any) (object, bool) {
	members := object{}
	for _, item := range list {
		fields, _ := item.(object)
		name, ok := fields["name"].(string)
		if !ok {
			return nil, false
		}
		members[name] = item
	}
	return members, true
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
