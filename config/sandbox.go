package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Sandbox confines a server's process and all that it starts. With the zero value
// they can read the system's and their program's files, use a temporary folder
// and a package cache of their own, and nothing else. A server does not start
// where its sandbox cannot be enforced. Relative paths start at Cwd.
type Sandbox struct {
	// Read names more files and folders that may be read, and Write those that may also be changed.
	Read  []string `json:"read,omitzero"`
	Write []string `json:"write,omitzero"`
	// Network allows IP connections, to any address.
	Network bool `json:"network,omitzero"`
	// DenyRead and DenyWrite are VS Code's rules. A server that is allowed any part of them does not start.
	DenyRead  []string `json:"deny_read,omitzero"`
	DenyWrite []string `json:"deny_write,omitzero"`
}

// Clone returns a copy that shares no memory with b, or nil for nil.
func (b *Sandbox) Clone() *Sandbox {
	if b == nil {
		return nil
	}
	return &Sandbox{slices.Clone(b.Read), slices.Clone(b.Write), b.Network, slices.Clone(b.DenyRead), slices.Clone(b.DenyWrite)}
}

func (b *Sandbox) pathLists() [][]string {
	if b == nil {
		return nil
	}
	return [][]string{b.Read, b.Write, b.DenyRead, b.DenyWrite}
}

func (b *Sandbox) paths() []string { return slices.Concat(b.pathLists()...) }

func (f *faults) checkSandbox(s Server) {
	isBad := func(path string) bool { return path == "" || strings.Contains(path, "\x00") }
	f.when(s.Sandbox != nil && (s.Command == "" || s.Transport == InMemory), `"sandbox" confines a process, so it needs a "command"`)
	f.when(slices.ContainsFunc(s.Sandbox.paths(), isBad), `"sandbox" has a path that is empty or holds a NUL character`)
}

// sandboxSettings are read last, so that rules that are switched off need no variable.
type sandboxSettings struct {
	// enabledBy is the last setting that switched the sandbox on or off, if any.
	enabledBy *setting
	enabled   bool
	rules     *setting
}

// sandboxEnabled reads VS Code's switch.
func (r *reader) sandboxEnabled() {
	before := len(r.Problems)
	r.switchSandbox(r.flag())
	r.Forbidden = r.Forbidden || len(r.Problems) > before
}

func (r *reader) switchSandbox(on bool) {
	at := r.at
	r.confinement.enabledBy, r.confinement.enabled = &at, on
}

// sandbox reads our own setting, or VS Code's rules, which wait for its switch.
func (r *reader) sandbox() {
	at := r.at
	members, isObject := at.value.(object)
	if !isObject {
		r.confinement.rules, r.Sandbox = nil, nil
		r.sandboxEnabled()
		return
	}
	r.confinement.rules = &at
	if !isVSCodes(members) {
		r.switchSandbox(true)
	}
}

func isVSCodes(rules object) bool {
	for name, value := range rules {
		if _, isObject := value.(object); !isObject || name != "filesystem" && name != "network" {
			return false
		}
	}
	return len(rules) > 0
}

// settleSandbox sets the server's sandbox. Any problem with it keeps the server from running as it did before.
func (r *reader) settleSandbox() {
	c := r.confinement
	switch {
	case c.enabledBy == nil && c.rules != nil && r.Sandbox == nil:
		r.at = *c.rules
		r.warn(`has no effect without "sandboxEnabled": true`)
		return
	case c.enabledBy == nil:
		return
	case !c.enabled, r.Command == "" && c.enabledBy.key.foreign: // VS Code confines only processes
		r.Sandbox = nil
		return
	}

	before := len(r.Problems)
	if r.Sandbox == nil || c.rules != nil {
		r.Sandbox = &Sandbox{}
	}
	if c.rules != nil {
		r.readSandboxRules(*c.rules, "")
	}
	r.readFileWideDenials(*c.enabledBy)
	r.Forbidden = r.Forbidden || len(r.Problems) > before

	for _, folder := range r.Sandbox.Write {
		if file := c.enabledBy.entry.doc.abs; file != "" && holds(folder, file) {
			r.at = *c.enabledBy
			r.warn("lets the server write this config file, and so change its own sandbox")
		}
	}
}

// readSandboxRules reads the members of an object. Unknown ones fail, since they may be meant to restrict.
func (r *reader) readSandboxRules(at setting, group string) {
	members, _ := at.value.(object)
	b := r.Sandbox
	for _, name := range slices.Sorted(maps.Keys(members)) {
		r.at = at
		r.at.path, r.at.value = at.path+"."+label(name), members[name]
		_, isObject := r.at.value.(object)
		switch key := group + name; {
		case r.at.value == nil, isComment(name):
		case isObject && (key == "filesystem" || key == "network"):
			r.readSandboxRules(r.at, key+".")
		case key == "read":
			b.Read = append(b.Read, r.sandboxPaths()...)
		case key == "write", key == "filesystem.allowWrite":
			b.Write = append(b.Write, r.sandboxPaths()...)
		case key == "network":
			b.Network = r.flag()
		case key == "network.allowedDomains":
			r.allowedDomains()
		case !r.readDenial(key):
			r.fail(`is not a rule of a sandbox: use "read", "write" or "network"`)
		}
	}
}

func (r *reader) allowedDomains() {
	domains := r.list()
	r.Sandbox.Network = slices.Contains(domains, "*")
	if len(domains) > 0 && !r.Sandbox.Network {
		r.fail(`lists domains, but mcpvisor can only allow the whole network or none: allow "*", or leave the list empty`)
	}
}

// readDenial reads one of VS Code's deny rules, and reports whether key is one. It comes after the rules that allow.
func (r *reader) readDenial(key string) bool {
	switch b := r.Sandbox; key {
	case "filesystem.denyRead":
		b.DenyRead = append(b.DenyRead, r.sandboxPaths()...)
	case "filesystem.denyWrite":
		b.DenyWrite = append(b.DenyWrite, r.sandboxPaths()...)
	case "network.deniedDomains":
		if len(r.list()) > 0 && b.Network {
			r.fail("lists domains, but mcpvisor can only allow the whole network or none")
		}
	default:
		return false
	}
	return true
}

// readFileWideDenials reads the "sandbox" beside VS Code's "servers", in each file that the entry comes from.
func (r *reader) readFileWideDenials(at setting) {
	for _, e := range r.stacks[r.Name].entries {
		for _, section := range []string{"sandbox", "mcp.sandbox", "settings.mcp.sandbox", "customizations.vscode.mcp.sandbox"} {
			for _, key := range []string{"filesystem.denyRead", "filesystem.denyWrite", "network.deniedDomains"} {
				path := section + "." + key
				if value := lookup(e.doc.root, path); value != nil {
					r.at = setting{key: at.key, entry: e, path: path, value: value}
					r.readDenial(key)
				}
			}
		}
	}
}

// sandboxPaths reads a list of paths. In a user-level file a relative one starts at the caller's folder, as "cwd" does.
func (r *reader) sandboxPaths() []string {
	if _, isFlag := r.at.value.(bool); isFlag {
		r.fail("must be a list of paths")
		return nil
	}
	paths := r.list()
	for i, path := range paths {
		if r.at.entry.userLevel && isRelative(path) {
			path = filepath.Join(r.workspace("workspaceFolder"), path)
		}
		paths[i] = r.resolve(path)
	}
	return paths
}
