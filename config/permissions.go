package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// maxPrefix bounds the work for one name. opencode's tool names are far shorter.
const maxPrefix = 1024

// builtinTools are opencode's own, and say nothing of a server of that name.
var builtinTools = strings.Fields("bash edit write read grep glob list patch task skill lsp webfetch websearch codesearch")

// permissions are opencode's patterns for SERVER_TOOL names. The last one that fits a tool decides.
type permissions struct {
	rules map[string]permission
	// So that a server meets only the patterns that may fit, byLead lists them by their
	// text before any wildcard, and byPrefix by each start of that text that ends in "_".
	byLead, byPrefix map[string][]string
}

// A permission is what "tools" and "permission" say about one pattern.
// opencode puts the patterns of "tools" first, and lets "permission" overrule their values.
type permission struct {
	on                    bool
	inTools, inPermission bool
	position              int
}

// read takes the patterns of d. Other hosts mean other things by "tools".
func (p *permissions) read(d *document) {
	if !d.guessed && d.dialect.name != OpenCode && d.dialect.name != Generic {
		return
	}
	if tools, _ := d.root["tools"].(object); !launches(tools) { // else it is a server of that name
		for _, pattern := range d.keysInOrder("tools") {
			if on, ok := d.asFlag(tools[pattern]).(bool); ok {
				p.set(pattern, on, true)
			}
		}
	}
	if forAll, ok := d.root["permission"].(string); ok {
		p.setAction("*", forAll)
	}
	actions, _ := d.root["permission"].(object)
	for _, pattern := range d.keysInOrder("permission") {
		p.setAction(pattern, actions[pattern])
	}
}

// keysInOrder returns the keys of a top-level object as the file orders them.
func (d *document) keysInOrder(top string) []string {
	members, _ := d.root[top].(object)
	if len(d.order[top]) == len(members) {
		return d.order[top]
	}
	return slices.Sorted(maps.Keys(members))
}

func (p *permissions) setAction(pattern string, action any) {
	if byInput, nested := action.(object); nested {
		action = byInput["*"] // opencode matches no input of a server's tool
	}
	if action == "deny" || action == "allow" || action == "ask" {
		p.set(pattern, action != "deny", false)
	}
}

func (p *permissions) set(pattern string, on, inTools bool) {
	if slices.Contains(builtinTools, pattern) {
		return
	}
	rule, known := p.rules[pattern]
	if !known {
		rule.position = len(p.rules)
		p.index(pattern)
	}
	if !inTools || !rule.inPermission {
		rule.on = on
	}
	rule.inTools = rule.inTools || inTools
	rule.inPermission = rule.inPermission || !inTools
	p.rules[pattern] = rule
}

func (p *permissions) index(pattern string) {
	lead := pattern[:strings.IndexAny(pattern+"*", "*?")]
	p.byLead[lead] = append(p.byLead[lead], pattern)
	for i := range min(len(lead), maxPrefix) {
		if lead[i] == '_' {
			p.byPrefix[lead[:i+1]] = append(p.byPrefix[lead[:i+1]], pattern)
		}
	}
}

// candidates returns the patterns that may fit a name with this prefix, first to last.
func (p *permissions) candidates(prefix string) []string {
	patterns := slices.Clone(p.byPrefix[prefix])
	for i := range min(len(prefix), maxPrefix) {
		patterns = append(patterns, p.byLead[prefix[:i]]...)
	}
	rank := func(pattern string) int {
		rule := p.rules[pattern]
		if rule.inTools {
			return rule.position
		}
		return len(p.rules) + rule.position
	}
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	patterns = slices.Compact(patterns)
	// "*": "ask" overrules the permissions before it. opencode lets it overrule
	// "tools" as well, but nobody who switches a tool off there means that.
	if all := p.rules["*"]; all.on && !all.inTools {
		patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return !p.rules[pattern].inTools && rank(pattern) <= rank("*") })
	}
	return patterns
}

// filter narrows f. A ToolFilter cannot except some tools from a denial of
// some others, so those stay denied.
func (p *permissions) filter(server string, f *ToolFilter) {
	if len(p.rules) == 0 {
		return
	}
	prefix := plainName(server) + "_"
	var denied, excepted []string
	allOff := false
	for _, pattern := range p.candidates(prefix) {
		rests := remainders(pattern, prefix)
		switch on := p.rules[pattern].on; {
		case pattern == server || slices.Contains(rests, "*"):
			allOff, denied, excepted = !on, nil, nil
		case on:
			excepted = append(excepted, rests...)
			denied = slices.DeleteFunc(denied, func(earlier string) bool { return covers(rests, earlier) })
		default:
			denied = append(denied, rests...)
		}
	}
	switch {
	case allOff && excepted == nil:
		denied = []string{"*"}
	case allOff:
		f.narrow(excepted)
	}
	f.deny(denied...)
}
