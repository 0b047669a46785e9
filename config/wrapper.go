package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const gooseWrapper = "extensions"

var (
	// wrappers hold the entries. Within a file, a later one wins.
	wrappers = []string{
		gooseWrapper, "powers.mcpServers", "amp.mcpServers",
		"customizations.vscode.settings.mcp.servers", "customizations.vscode.mcp.servers", "settings.mcp.servers",
		"mcp", "mcp.servers", "servers", "context_servers", "mcp_servers", "mcpServers",
	}
	wrapperSpellings = spell("mcp.servers", "servers", "context_servers", "mcp_servers", "mcpServers")
	// sections are the top-level keys that belong to the gateway.
	sections = []string{"auth", "authorization", "audit", "gateway"}
)

var errNameless = errors.New(`the server has no name: write {"mcpServers": {"NAME": {...}}}`)

// findEntries collects the entries of d. Of the per-project lists in Claude
// Code's file, only that of the project in use counts.
func (d *document) findEntries(project string) error {
	wrapped := false
	for _, wrapper := range wrappers {
		value := d.wrapped(wrapper)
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

// wrapped returns what d has under a wrapper. Many files have "extensions", so
// that one counts only if it holds one of Goose's.
func (d *document) wrapped(wrapper string) any {
	value := lookup(d.root, wrapper)
	if wrapper != gooseWrapper {
		return value
	}
	items := asList(value)
	if members, ok := value.(object); ok {
		items = slices.Collect(maps.Values(members))
	}
	for _, item := range items {
		fields, _ := item.(object)
		kind, _ := fields["type"].(string)
		_, isTransport := transports[fold(kind)]
		if fields["cmd"] != nil || fields["uri"] != nil && kind != "" && isTransport || slices.Contains(gooseOwnTypes, fold(kind)) {
			return value
		}
	}
	return nil
}

func (d *document) unwrap(wrapper string, value any, project string) error {
	members, ok := value.(object)
	if list, isList := value.([]any); isList {
		members, ok = d.byName(wrapper, list)
	}
	if !ok {
		return fmt.Errorf("%q must be an object with a member for each server, or a list in which each has a \"name\"", wrapper)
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
		d.shareCallback(members[name])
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

// shareCallback gives a remote server the redirect that Codex sets for all of them.
func (d *document) shareCallback(server any) {
	members, _ := server.(object)
	for shared, own := range map[string]string{"mcp_oauth_callback_port": "oauth_callback_port", "mcp_oauth_callback_url": "oauthRedirectUrl"} {
		if d.root[shared] != nil && members["url"] != nil && members[own] == nil {
			members[own] = d.root[shared]
		}
	}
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

// lookup returns the value at a dotted path, any part of which may be written as one key.
func lookup(members object, path string) any {
	if value, ok := members[path]; ok {
		return value
	}
	for i, c := range path {
		if c != '.' {
			continue
		}
		if nested, ok := members[path[:i]].(object); ok {
			if value := lookup(nested, path[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// byName turns a list of entries that carry their names into an object.
func (d *document) byName(wrapper string, list []any) (object, bool) {
	members := object{}
	for _, item := range list {
		fields, _ := item.(object)
		name, ok := scalar(fields["name"])
		if !ok {
			name, ok = scalar(fields["uses"]) // a block from Continue's hub has no other name
		}
		if !ok {
			return nil, false
		}
		d.setMember(members, append(strings.Split(wrapper, "."), name), item)
	}
	return members, true
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
