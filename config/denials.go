package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A toolNaming is how a host joins the names of a server and its tool.
type toolNaming struct {
	prefixes []string // with %s for the server
	bare     bool     // a tool's own name counts too
}

var (
	claudeNaming = &toolNaming{prefixes: []string{"mcp__%s__"}}
	ampNaming    = &toolNaming{prefixes: []string{"mcp__%s__"}, bare: true}
	geminiNaming = &toolNaming{prefixes: []string{"%s__", "mcp_%s_", "mcp__%s__"}, bare: true}
)

// denyLists are the top-level keys that take tools away from any server.
var denyLists = []struct {
	key    string
	naming *toolNaming
}{
	{"permissions.deny", claudeNaming},
	{"amp.tools.disable", ampNaming},
	{"tools.exclude", geminiNaming},
	{"excludeTools", geminiNaming},
}

// A denial is one pattern of such a list.
type denial struct {
	pattern string
	naming  *toolNaming
}

func (w *switches) readDenials(root object) error {
	for _, list := range denyLists {
		value := lookup(root, list.key)
		if launches(value) { // a server of that name
			continue
		}
		for _, item := range asList(value) {
			pattern, ok := item.(string)
			if !ok {
				return fmt.Errorf("%q must be a list of tool names", list.key)
			}
			// Bash(rm *) and builtin:Bash are about a host's own tools.
			if !strings.Contains(pattern, "(") && !strings.HasPrefix(pattern, "builtin:") {
				w.denials = append(w.denials, denial{pattern, list.naming})
			}
		}
	}
	return nil
}

// tools returns the patterns of the server's own tool names that d denies.
func (d denial) tools(server string) []string {
	var denied []string
	for _, format := range d.naming.prefixes {
		for _, name := range slices.Compact([]string{server, plainName(server)}) {
			prefix := fmt.Sprintf(format, name)
			if strings.HasPrefix(prefix, "mcp__") && d.pattern+"__" == prefix {
				return []string{"*"}
			}
			denied = append(denied, remainders(d.pattern, prefix)...)
		}
	}
	if d.naming.bare {
		denied = append(denied, d.pattern)
	}
	return denied
}

// zedProfiles is what Zed's settings say about its agent's tools. Later files add to earlier ones.
type zedProfiles struct {
	chosen string
	byName map[string][]object
}

// zedDefaultProfile is also the only one that starts with every server's tools.
const zedDefaultProfile = "write"

func (z *zedProfiles) read(root object) {
	if name, ok := lookup(root, "agent.default_profile").(string); ok {
		z.chosen = name
	}
	profiles, _ := lookup(root, "agent.profiles").(object)
	for name, value := range profiles {
		if profile, ok := value.(object); ok {
			z.byName[name] = append(z.byName[name], profile)
		}
	}
}

// filter keeps the tools that the chosen profile has on. One that it does not
// name follows "enable_all_context_servers".
func (z *zedProfiles) filter(server string, fromFile bool, f *ToolFilter) {
	enableAll := z.chosen == zedDefaultProfile
	tools := object{}
	for _, profile := range z.byName[z.chosen] {
		if on, ok := profile["enable_all_context_servers"].(bool); ok {
			enableAll = on
		}
		presets, _ := profile["context_servers"].(object)
		preset, _ := presets[server].(object)
		named, _ := preset["tools"].(object)
		maps.Copy(tools, named)
	}
	allowed := []string{}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		if tools[name] == true {
			allowed = append(allowed, name)
		} else {
			f.deny(name)
		}
	}
	if !enableAll && fromFile {
		f.narrow(allowed)
	}
}
