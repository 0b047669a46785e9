package config

import "slices"

const unregistered = `"type" is in-memory, but no server is registered under this name`

// build makes the server of one name. It runs after the merge, so that what a
// later source replaces needs no variable and asks for no input.
func (s *session) build(name string) Server {
	st, r := s.stacks[name], &reader{session: s}
	if st.value != nil {
		r.Server = st.value.clone()
	}
	r.Name = name
	for _, e := range st.entries {
		r.Warnings = append(r.Warnings, e.warnings...)
		if _, ok := e.value.(object); !ok {
			r.Problems = append(r.Problems, `the entry must be an object with a "command" or a "url"`)
		}
	}

	// Whether the server is enabled decides whether inputs are asked for.
	settings := st.settings()
	fromFile := st.value == nil && !s.inMemory[name]
	isSwitch := func(at setting) bool { return at.key.sets("disabled") || at.key.sets("enabled") }
	r.apply(settings, isSwitch)
	r.Disabled = r.Disabled || s.switches.disables(name, fromFile)
	r.apply(settings, func(at setting) bool { return !isSwitch(at) && (!at.key.reaches || !s.inMemory[name]) })
	r.settleSandbox()
	r.applyBounds(st.bounds)
	s.switches.filter(name, fromFile, &r.Tools)
	r.enforcePolicy(fromFile)

	if st.value == nil && len(st.entries) > 0 {
		first := st.entries[0]
		r.Source = first.doc.path
		if r.Command != "" && r.Cwd == "" {
			r.Cwd = r.defaultCwd(first)
		}
	}
	r.conclude()
	return r.Server
}

func (r *reader) apply(settings []setting, wanted func(setting) bool) {
	for _, at := range settings {
		if wanted(at) {
			r.at = at
			at.key.set(r)
		}
	}
}

func (r *reader) applyBounds(bounds []setting) {
	for _, at := range bounds {
		r.at = at
		if at.key.sets("allowTools") {
			r.Tools.narrow(r.names())
		} else {
			r.Tools.deny(r.names()...)
		}
	}
}

// conclude settles what depends on the whole entry.
func (r *reader) conclude() {
	// A Go value may come from an earlier load, which had other registrations.
	r.Problems = slices.DeleteFunc(slices.Concat(r.Dormant, r.Problems), func(p string) bool { return p == unregistered })
	switch {
	case r.inMemory[r.Name]:
		r.Transport, r.Command, r.URL, r.Headers, r.OAuth = InMemory, "", "", nil, OAuth{}
		r.Sandbox = nil
	case r.Transport == InMemory:
		r.Problems = append(r.Problems, unregistered)
	case r.extension && r.Command == "" && r.URL == "" && len(r.Problems) == 0:
		r.Problems = append(r.Problems, `the entry has only "settings", for an extension that Zed itself launches: it needs a "command" or a "url"`)
	case r.servesOwnFile() && !slices.Contains(r.Problems, selfServing):
		r.Problems = append(r.Problems, selfServing)
	}
	if len(r.Problems) == 0 {
		r.Problems = r.faults()
	}
	if r.Dormant = nil; r.Disabled {
		r.Problems, r.Dormant = nil, r.Problems
	}
}

// settings returns those of the stack that no later one replaces.
func (st stack) settings() []setting {
	type slot struct {
		key    *key
		member string
	}
	var kept []setting
	seen := map[slot]bool{}
	for _, e := range slices.Backward(st.entries) {
		for _, at := range slices.Backward(e.settings) {
			if id := (slot{at.key, at.member}); at.key.adds || !seen[id] {
				kept, seen[id] = append(kept, at), true
			}
		}
	}
	slices.Reverse(kept)
	return kept
}
