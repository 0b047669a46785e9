package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxPrefix bounds the work for one name. opencode's tool names are far shorter.
const maxPrefix = 1024

var (
	offLists  = []string{"disabledMcpServers", "disabledMcpjsonServers", "mcp.excluded", "excludeMCPServers"}
	onlyLists = []string{"mcp.allowed", "allowMCPServers"}
	// builtinTools are opencode's own, and say nothing of a server of that name.
	builtinTools = strings.Fields("bash edit write read grep glob list patch task skill lsp webfetch websearch codesearch")
	// opencode names a tool SERVER_TOOL, with these characters replaced.
	notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// switches are what the sources say about servers outside their entries. They
// hold for every server of a load, whichever source defines it.
type switches struct {
	off  map[string]bool
	only []map[string]bool
	// tools holds opencode's patterns, and whether each is on. So that a server
	// meets only those that may fit, byLead lists them by their text before any
	// wildcard, and byPrefix by each start of that text that ends in "_".
	tools            map[string]bool
	byLead, byPrefix map[string][]string
}

func newSwitches() switches {
	return switches{off: map[string]bool{}, tools: map[string]bool{}, byLead: map[string][]string{}, byPrefix: map[string][]string{}}
}

// read takes the switches of a top level, or of one project's settings.
func (w *switches) read(settings object) error {
	for _, key := range slices.Concat(offLists, onlyLists) {
		value := lookup(settings, key)
		if value == nil || launches(value) {
			continue
		}
		names := map[string]bool{}
		for _, item := range asList(value) {
			name, ok := item.(string)
			if !ok {
				return fmt.Errorf("%q must be a list of server names", key)
			}
			names[name] = true
		}
		if slices.Contains(offLists, key) {
			maps.Copy(w.off, names)
		} else {
			w.only = append(w.only, names)
		}
	}
	return nil
}

// readTools takes opencode's patterns. Other hosts mean other things by "tools".
func (w *switches) readTools(d *document) {
	if !d.guessed && d.dialect.name != OpenCode && d.dialect.name != Generic {
		return
	}
	permissions, _ := d.root["permission"].(object)
	for pattern, value := range permissions {
		if value == "deny" || value == "allow" || value == "ask" {
			w.setTools(pattern, value != "deny")
		}
	}
	tools, _ := d.root["tools"].(object)
	if launches(tools) { // a server that is named "tools"
		return
	}
	for pattern, value := range tools {
		if on, ok := value.(bool); ok {
			w.setTools(pattern, on)
		}
	}
}

func (w *switches) setTools(pattern string, on bool) {
	if slices.Contains(builtinTools, pattern) {
		return
	}
	if _, known := w.tools[pattern]; !known {
		lead := pattern[:strings.IndexAny(pattern+"*", "*?")]
		w.byLead[lead] = append(w.byLead[lead], pattern)
		for i := range min(len(lead), maxPrefix) {
			if lead[i] == '_' {
				w.byPrefix[lead[:i+1]] = append(w.byPrefix[lead[:i+1]], pattern)
			}
		}
	}
	w.tools[pattern] = on
}

// disables reports whether a server is switched off. A host's list of allowed
// servers cannot know of a program's own, so it binds only those from files.
func (w *switches) disables(server string, fromFile bool) bool {
	return w.off[server] || fromFile && slices.ContainsFunc(w.only, func(names map[string]bool) bool { return !names[server] })
}

// filter narrows f by opencode's patterns. A pattern that is on makes an
// exception only to shorter ones that switch off all of the server's tools.
func (w *switches) filter(server string, f *ToolFilter) {
	if len(w.tools) == 0 {
		return
	}
	prefix := notInToolName.ReplaceAllString(server, "_") + "_"
	patterns := slices.Clone(w.byPrefix[prefix])
	for i := range min(len(prefix), maxPrefix) {
		patterns = append(patterns, w.byLead[prefix[:i]]...)
	}
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	var denied, excepted []string
	allOff := false
	for _, pattern := range slices.Compact(patterns) {
		rests := remainders(pattern, prefix)
		switch on := w.tools[pattern]; {
		case pattern == server || slices.Contains(rests, "*"):
			allOff, excepted = !on, nil
		case on:
			excepted = append(excepted, rests...)
		default:
			denied = append(denied, rests...)
		}
	}
	if allOff && excepted != nil && f.Allow == nil {
		f.Allow = excepted
	} else if allOff {
		denied = []string{"*"}
	}
	f.Deny = append(f.Deny, denied...)
}

// remainders returns the patterns that a name must fit for prefix+name to fit pattern.
func remainders(pattern, prefix string) []string {
	// at holds the offsets in pattern that the prefix so far can reach.
	at := []int{0}
	for _, c := range []byte(prefix) {
		var next []int
		for _, i := range at {
			for ; i < len(pattern) && pattern[i] == '*'; i++ {
				next = append(next, i)
			}
			if i < len(pattern) && (pattern[i] == c || pattern[i] == '?') {
				next = append(next, i+1)
			}
		}
		slices.Sort(next)
		at = slices.Compact(next)
	}
	var rests []string
	for _, i := range at {
		if i < len(pattern) {
			rests = append(rests, pattern[i:])
		}
	}
	return rests
}
