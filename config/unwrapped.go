package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

var (
	// settingsFiles hold much besides servers, so only a wrapper marks one there.
	settingsFiles = []string{
		"settings.json", "settings.local.json", "managed-settings.json", ".claude.json", "opencode.json", "opencode.jsonc",
		"crush.json", ".crush.json", ".codex/config.toml", "goose/config.yaml", ".continue/config.*", "librechat*.y*ml",
		"*.code-workspace", "*devcontainer.json", "package.json", enablementFile,
	}
	// linkNames are where manifests put a link, which may well end in /mcp.
	linkNames = []string{"author", "bugs", "funding", "homepage", "license", "repository"}
	// endpoint matches the usual ends of a server's URL.
	endpoint = lazy.Regexp(`/(mcp|sse)/?(\?|$)|//mcp\.`)
)

// isSettings reports whether d is a host's general settings, or the manifest of a package.
func (d *document) isSettings() bool {
	_, hasName := d.root["name"].(string)
	_, hasVersion := scalar(d.root["version"])
	return hasName && hasVersion && !hasTarget(d.root) || slices.ContainsFunc(settingsFiles, d.pathEndsIn)
}

// isSurelyServer tells a server from the other things that have a type, a command or a link.
func isSurelyServer(name string, members object) bool {
	written, _ := members["type"].(string)
	address, _ := members["url"].(string)
	if address == "" {
		address, _ = members["uri"].(string)
	}
	_, isTransport := transports[fold(written)]
	isBare := address != "" && written == "" && members["headers"] == nil && members["oauth"] == nil
	isLink := isBare && (!endpoint().MatchString(address) || slices.Contains(linkNames, name))
	return launches(members) && isTransport && !isLink
}

// findStrays notes the servers that were pasted beside the wrapper. No host
// starts them, so neither do we.
func (d *document) findStrays() {
	for name, value := range d.root {
		if d.anchored[name] || slices.Contains(sections, name) || strings.TrimSpace(name) == "" {
			continue
		}
		members, _ := value.(object)
		if hasTarget(members) && isSurelyServer(name, members) && members["name"] == nil {
			d.strays = append(d.strays, name)
		}
	}
}

// findUnwrapped collects the servers at the top level of a file that has no wrapper.
func (d *document) findUnwrapped() error {
	isSettings := d.isSettings()
	if _, isLink := d.root["url"].(string); !isSettings && hasTarget(d.root) && (!isLink || d.root["type"] != nil || len(d.root) == 1) {
		return errNameless
	}
	onlyServers := d.holdsOnlyServers()
	for _, name := range slices.Sorted(maps.Keys(d.root)) {
		members, isObject := d.root[name].(object)
		switch {
		case !isObject || slices.Contains(sections, name) || strings.TrimSpace(name) == "":
		case !launches(members) && nearest(name, wrapperSpellings, 1) != "" &&
			slices.ContainsFunc(slices.Collect(maps.Values(members)), launches):
			return fmt.Errorf(`unknown key %q: did you mean "mcpServers"?`, name)
		case isSettings:
		case !launches(members):
			d.add(&entry{name: name, project: d.project, value: members, tentative: true})
		case isSurelyServer(name, members), onlyServers && !slices.Contains(linkNames, name):
			d.add(&entry{name: name, project: d.project, value: members})
		}
	}
	return nil
}

// holdsOnlyServers reports whether nothing at the top level is foreign to a list
// of servers. Only then is a bare link taken for one.
func (d *document) holdsOnlyServers() bool {
	for name, value := range d.root {
		switch members := value.(type) {
		case []any: // inputs, or switches
		case object:
			if launches(members) || slices.Contains(sections, name) {
				continue
			}
			amendment := entry{value: members}
			amendment.flatten()
			if len(amendment.settings) == 0 {
				return false
			}
		default:
			if name != "$schema" && !isComment(name) {
				return false
			}
		}
	}
	return true
}
