package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// wrappers hold the entries. Within a file, a later one wins.
	wrappers         = []string{"mcp", "mcp.servers", "servers", "context_servers", "mcp_servers", "mcpServers"}
	wrapperSpellings = spell(wrappers[1:]...)
	// sections are the top-level keys that belong to the gateway.
	sections = []string{"auth", "authorization", "audit", "gateway"}
	// settingsFiles hold much besides servers, so only a wrapper marks one there.
	settingsFiles = []string{"settings.json", "settings.local.json", ".claude.json", "opencode.json", "opencode.jsonc", "crush.json", ".crush.json"}
)

// endpoint matches the usual ends of a server's URL.
var endpoint = regexp.MustCompile(`/(mcp|sse)/?(\?|$)|//mcp\.`)

var errNameless = errors.New(`the server has no name: write {"mcpServers": {"NAME": {...}}}`)

// findEntries collects the entries of d. Of the per-project lists in Claude
// Code's file, only that of the project in use counts.
func (d *document) findEntries(project string) error {
	wrapped := false
	for _, wrapper := range wrappers {
		value := lookup(d.root, wrapper)
		members, isObject := value.(object)
		if value == nil || wrapper == "mcp" && !isObject {
			continue
		}
		if hasTarget(members) {
			if strings.Contains(fold(wrapper), "mcpservers") {
				return errNameless
			}
			continue // a server that is named "mcp" or "servers"
		}
		wrapped = true
		if err := d.unwrap(wrapper, value, d.project); err != nil {
			return err
		}
	}
	if wrapped && !d.isSettings() {
		d.findStrays()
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
		if !isObject && (wrapper == "mcp" || isComment(name) || name == "$schema") {
			continue
		}
		if wrapper == "mcp" && name == "timeout" && !launches(members[name]) {
			continue
		}
		if strings.TrimSpace(name) == "" {
			return fmt.Errorf("a server in %q has no name", wrapper)
		}
		if wrapper == "mcp.servers" {
			d.shareTimeouts(members[name])
		}
		d.add(&entry{name: name, wrapper: wrapper, project: project, value: members[name], tentative: settings && !launches(members[name])})
	}
	return nil
}

// shareTimeouts gives a server those of opencode's "mcp.timeout" that it does not set itself.
func (d *document) shareTimeouts(server any) {
	shared, _ := lookup(d.root, "mcp.timeout").(object)
	members, _ := server.(object)
	if len(shared) == 0 || !launches(members) {
		return
	}
	own, isObject := members["timeout"].(object)
	for _, name := range []string{"startup", "catalog", "execution"} {
		if bare := !isObject && members["timeout"] != nil; own[name] == nil && (name != "execution" || !bare) {
			members["timeout."+name] = shared[name]
		}
	}
}

// findStrays notes the servers that were pasted beside the wrapper. No host
// starts them, so neither do we.
func (d *document) findStrays() {
	for name, value := range d.root {
		members, _ := value.(object)
		written, _ := members["type"].(string)
		address, _ := members["url"].(string)
		// Manifests give other things a type, a command or a link too.
		_, isTransport := transports[fold(written)]
		isLink := address != "" && written == "" && members["headers"] == nil && !endpoint.MatchString(address)
		if hasTarget(members) && isTransport && !isLink && members["name"] == nil && !slices.Contains(sections, name) && strings.TrimSpace(name) != "" {
			d.strays = append(d.strays, name)
		}
	}
}

func (d *document) isSettings() bool { return slices.Contains(settingsFiles, filepath.Base(d.abs)) }

func (d *document) findUnwrapped() error {
	isSettings := d.isSettings()
	if _, isLink := d.root["url"].(string); !isSettings && hasTarget(d.root) && (!isLink || d.root["type"] != nil || len(d.root) == 1) {
		return errNameless
	}
	for _, name := range slices.Sorted(maps.Keys(d.root)) {
		members, isObject := d.root[name].(object)
		switch {
		case !isObject || slices.Contains(sections, name) || strings.TrimSpace(name) == "":
		case !launches(members) && nearest(name, wrapperSpellings, 1) != "" &&
			slices.ContainsFunc(slices.Collect(maps.Values(members)), launches):
			return fmt.Errorf(`unknown key %q: did you mean "mcpServers"?`, name)
		case !isSettings:
			d.add(&entry{name: name, project: d.project, value: members, tentative: !launches(members)})
		}
	}
	return nil
}

func (d *document) add(e *entry) {
	e.doc = d
	e.flatten()
	own := []string{e.name}
	if e.wrapper != "" {
		own = append(strings.Split(e.wrapper, "."), e.name)
	}
	for _, path := range d.repeats[own[0]] {
		if n := min(len(path), len(own)); slices.Equal(path[:n], own[:n]) {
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
