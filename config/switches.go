package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// serverLists are the keys that list servers by name.
var serverLists = []struct {
	key     string
	only    bool // it names the servers that may run, not those that may not
	anyCase bool
}{
	{key: "disabledMcpServers"},
	{key: "disabledMcpjsonServers"},
	{key: "mcp.excluded", anyCase: true},
	{key: "excludeMCPServers", anyCase: true},
	{key: "mcp.allowed", only: true, anyCase: true},
	{key: "allowMCPServers", only: true, anyCase: true},
}

// switches are what the sources say about servers outside their entries. They
// hold for every server of a load, whichever source defines it.
type switches struct {
	off  nameSet
	only []nameSet

	policy      serverPolicy
	denials     []denial
	permissions permissions
	profiles    zedProfiles
}

func newSwitches() switches {
	return switches{
		off:         nameSet{},
		permissions: permissions{rules: map[string]permission{}, byLead: map[string][]string{}, byPrefix: map[string][]string{}},
		profiles:    zedProfiles{chosen: zedDefaultProfile, byName: map[string][]object{}},
	}
}

// A nameSet holds server names, of which some match in any case.
type nameSet map[listedName]bool

type listedName struct {
	name    string
	anyCase bool
}

func (set nameSet) add(name string, anyCase bool) {
	if anyCase {
		name = strings.ToLower(strings.TrimSpace(name))
	}
	set[listedName{name, anyCase}] = true
}

func (set nameSet) has(name string) bool {
	return set[listedName{name, false}] || set[listedName{strings.ToLower(strings.TrimSpace(name)), true}]
}

// readRestrictions takes all that d says outside its entries.
func (s *session) readRestrictions(d *document) error {
	w := &s.switches
	w.permissions.read(d)
	w.profiles.read(d.root)
	if filepath.Base(d.abs) == enablementFile {
		w.readEnablement(d.root)
	}
	return cmp.Or(w.readLists(d.root), w.readDenials(d.root), w.policy.read(s, d))
}

// readLists takes the lists of a top level, or of one project's settings.
func (w *switches) readLists(settings object) error {
	for _, list := range serverLists {
		value := lookup(settings, list.key)
		if value == nil || launches(value) {
			continue
		}
		names := w.off
		if list.only {
			names = nameSet{}
			w.only = append(w.only, names)
		}
		for _, item := range asList(value) {
			name, ok := item.(string)
			if !ok {
				return fmt.Errorf("%q must be a list of server names", list.key)
			}
			names.add(name, list.anyCase)
		}
	}
	return nil
}

func (w *switches) readEnablement(root object) {
	for name, value := range root {
		if state, _ := value.(object); state["enabled"] == false {
			w.off.add(name, true)
		}
	}
}

// disables reports whether a server is switched off. A host's list of allowed
// servers cannot know of a program's own, so it binds only those from files.
func (w *switches) disables(server string, fromFile bool) bool {
	return w.off.has(server) || fromFile && slices.ContainsFunc(w.only, func(names nameSet) bool { return !names.has(server) })
}

// filter narrows f by all that the sources say about a server's tools.
func (w *switches) filter(server string, fromFile bool, f *ToolFilter) {
	w.permissions.filter(server, f)
	w.profiles.filter(server, fromFile, f)
	for _, d := range w.denials {
		f.deny(d.tools(server)...)
	}
	f.Deny = withoutRepeats(f.Deny)
}
