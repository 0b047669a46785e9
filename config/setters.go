package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// switchOffIf reads a flag that disables the server when it equals off. Where
// one entry says both, off wins. A bad flag is a problem, and disables nothing
// that would hide it.
func (r *reader) switchOffIf(off bool) {
	before := len(r.Problems)
	switch flag := r.flag(); {
	case len(r.Problems) > before:
	case flag == off:
		r.Disabled, r.offIn = true, r.at.entry
	case r.offIn != r.at.entry:
		r.Disabled = false
	}
}

// transports maps folded spellings. A remote server may speak either HTTP transport.
var transports = map[string]Transport{
	"stdio": Stdio, "local": Stdio, "http": HTTP, "streamablehttp": HTTP, "streamable": HTTP,
	"sse": SSE, "inmemory": InMemory, "remote": "", "": "",
}

// transport also settles an entry that has both a command and a URL.
func (r *reader) transport() {
	t, known := transports[fold(r.text())]
	if !known {
		r.fail("must be stdio, http, sse or in-memory")
	}
	r.Transport = cmp.Or(t, r.Transport)
	switch {
	case r.Command == "" || r.URL == "":
	case t == Stdio:
		r.URL = ""
	case t == HTTP || t == SSE:
		r.Command, r.Args = "", nil
	}
}

func (r *reader) url() { r.URL = strings.TrimSpace(r.text()) }

// member reports whether the setting is one of an object's named values.
func (r *reader) member() bool {
	if list, isList := r.at.value.([]any); r.at.member == "" && (!isList || len(list) > 0) {
		r.fail("must be an object of names and values")
	}
	return r.at.member != ""
}

func (r *reader) header() {
	if !r.member() {
		return
	}
	if r.at.value == nil {
		r.dropHeader(r.at.member)
		return
	}
	r.setHeader(r.at.member, r.text())
}

func (r *reader) headerFromEnv() {
	if r.member() {
		r.setHeader(r.at.member, r.variable(r.text()))
	}
}

func (r *reader) setHeader(name, value string) {
	r.dropHeader(name)
	if r.Headers == nil {
		r.Headers = map[string]string{}
	}
	r.Headers[name], r.headerNames[strings.ToLower(name)] = strings.TrimSpace(value), name
}

func (r *reader) dropHeader(name string) {
	if r.headerNames == nil {
		r.headerNames = map[string]string{}
		for known := range r.Headers {
			r.headerNames[strings.ToLower(known)] = known
		}
	}
	delete(r.Headers, r.headerNames[strings.ToLower(name)])
}

func (r *reader) input() {
	var err error
	if r.Input, err = jsonx.Marshal(r.expandAll(r.at.value)); err != nil {
		r.fail("is not valid JSON")
	}
}

func (r *reader) allow(names []string) {
	switch {
	case len(names) > 0:
		r.Tools.Allow = names
	case !r.at.entry.doc.dialect.emptyIsAll:
		r.Tools.Allow = []string{}
		r.warn("is empty, so the server gives no tools")
	}
}

// tools reads a list of names, a map of names to booleans in which any true
// makes an allowlist, or an object of allow and deny lists. A list of objects
// only describes tools.
func (r *reader) tools() {
	switch value := r.at.value.(type) {
	case object:
		var allowed []string
		for _, name := range slices.Sorted(maps.Keys(value)) {
			r.at.value = value[name]
			switch r.at.value.(type) {
			case object, nil:
			case []any:
				switch fold(name) {
				case "allow", "include":
					r.allow(r.list())
				case "deny", "exclude":
					r.Tools.Deny = append(r.Tools.Deny, r.list()...)
				default:
					r.fail("must map names to true or false")
				}
			default:
				if r.flag() {
					allowed = append(allowed, name)
				} else {
					r.Tools.Deny = append(r.Tools.Deny, name)
				}
			}
		}
		if allowed != nil {
			r.allow(allowed)
		}
	case string, []any:
		if !slices.ContainsFunc(asList(value), func(item any) bool { _, is := item.(object); return is }) {
			r.allow(r.names())
		}
	}
}

func (r *reader) bareTimeout() {
	e := r.at.entry
	d := r.durationBy(e.timeoutUnit)
	if written, _ := scalar(r.at.value); d > 0 && d < time.Second && decimal.MatchString(written) {
		r.warn(`is read as %v: for another unit, write "callTimeout": "90s"`, d)
	}
	if e.doc.dialect.connectOnly {
		r.Timeouts.Start = d
	} else {
		r.Timeouts.Call = d
	}
}

// catalogTimeout adds the time for listing to that for connecting: Start covers both.
func (r *reader) catalogTimeout() {
	start := r.WithDefaults().Timeouts.Start
	r.Timeouts.Start = max(start, start+r.duration(time.Millisecond))
}

func (r *reader) restartPolicy() {
	policy := r.text()
	r.Restart.Policy = cmp.Or(map[string]RestartPolicy{
		"always": RestartAlways, "true": RestartAlways, "onfailure": RestartOnFailure,
		"never": RestartNever, "no": RestartNever, "false": RestartNever,
	}[fold(policy)], RestartPolicy(policy))
}

// queued reads 0 as no queue, which Limits spells as a negative number.
func (r *reader) queued() { r.Limits.Queued = cmp.Or(r.integer(), -1) }
