package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	offLists  = []string{"disabledMcpServers", "disabledMcpjsonServers", "mcp.excluded", "excludeMCPServers"}
	onlyLists = []string{"mcp.allowed", "allowMCPServers"}
	// opencode names a tool SERVER_TOOL, with these characters replaced.
	notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// switches are what the sources say about servers outside their entries. They
// hold for every server of a load, whichever source defines it.
type switches struct {
	off   map[string]bool
	only  []map[string]bool
	tools map[string]bool // opencode's patterns, and whether each is on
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
		} else if len(names) > 0 { // Gemini reads an empty list as no list
			w.only = append(w.only, names)
		}
	}
	if tools, _ := settings["tools"].(object); !launches(tools) {
		for pattern, value := range tools {
			if on, ok := value.(bool); ok {
				w.tools[pattern] = on
			}
		}
	}
	return nil
}

func (w *switches) disables(server string) bool {
	return w.off[server] || slices.ContainsFunc(w.only, func(names map[string]bool) bool { return !names[server] })
}

// filter narrows f by opencode's patterns. A pattern that is on makes an
// exception only to one that switches off all of the server's tools.
func (w *switches) filter(server string, f *ToolFilter) {
	if len(w.tools) == 0 {
		return
	}
	prefix := notInToolName.ReplaceAllString(server, "_") + "_"
	var on, off []string
	for pattern, isOn := range w.tools {
		if rests := remainders(pattern, prefix); isOn {
			on = append(on, rests...)
		} else {
			off = append(off, rests...)
		}
	}
	slices.Sort(on)
	slices.Sort(off)
	if slices.Contains(off, "*") && len(on) > 0 && f.Allow == nil {
		f.Allow, off = slices.Compact(on), slices.DeleteFunc(off, func(p string) bool { return p == "*" })
	}
	f.Deny = append(f.Deny, slices.Compact(off)...)
}

// remainders returns the patterns that a name must fit for prefix+name to fit pattern.
func remainders(pattern, prefix string) []string {
	if literal := strings.IndexAny(pattern+"*", "*?"); !strings.HasPrefix(prefix, pattern[:min(literal, len(prefix))]) {
		return nil
	}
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
