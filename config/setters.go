package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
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

// gooseOwnTypes are the folded types of the extensions that Goose itself runs.
var gooseOwnTypes = []string{"builtin", "platform", "frontend", "inlinepython"}

// transport also settles an entry that has both a command and a URL.
func (r *reader) transport() {
	name := fold(r.text())
	if slices.Contains(gooseOwnTypes, name) {
		r.block(`the entry is part of Goose, and cannot run without it`)
		return
	}
	t, known := transports[name]
	if !known {
		r.fail("must be stdio, http, sse or in-memory")
	}
	r.Transport = cmp.Or(t, r.Transport)
	switch {
	case name == "remote" && r.URL == "":
		r.fail(`remote needs a "url"`)
	case r.Command == "" || r.URL == "":
	case t == Stdio:
		r.URL = ""
	case t == HTTP || t == SSE || name == "remote":
		r.Command, r.Args = "", nil
	}
}

func (r *reader) prefix() {
	if on, isFlag := r.at.value.(bool); isFlag {
		r.Prefix, r.NoPrefix = "", !on
		return
	}
	r.Prefix = r.text()
	r.NoPrefix = r.Prefix == ""
}

func (r *reader) url() { r.URL = strings.TrimSpace(r.text()) }

// member reports whether the setting is one of an object's named values.
func (r *reader) member() bool {
	if list, isList := r.at.value.([]any); r.at.member == "" && (!isList || len(list) > 0) {
		r.fail("must be an object of names and values")
	}
	return r.at.member != ""
}

// setMember puts the member's text into a map, which it makes if need be. null removes the member.
func (r *reader) setMember(texts *map[string]string) {
	if !r.member() {
		return
	}
	if r.at.value == nil {
		delete(*texts, r.at.member)
		return
	}
	if *texts == nil {
		*texts = map[string]string{}
	}
	(*texts)[r.at.member] = r.text()
}

var lonelyVariable = lazy.Regexp(`^(Bearer )?\$[A-Z]+_[A-Z_]+$`)

// memberText is text, with a warning for a value that looks like a variable of
// another dialect.
func (r *reader) memberText() string {
	doc := r.at.entry.doc
	if s, _ := r.at.value.(string); !doc.literal && !doc.dialect.bareVars && lonelyVariable().MatchString(s) {
		r.warn("is taken literally: write ${NAME} for a variable")
	}
	return r.text()
}

func (r *reader) header() {
	if !r.member() {
		return
	}
	if r.at.value == nil {
		r.dropHeader(r.at.member)
		return
	}
	value := r.memberText()
	if value == "" && r.at.entry.doc.dialect.skipsEmptyHeaders {
		r.dropHeader(r.at.member)
		return
	}
	r.setHeader(r.at.member, value)
}

// headerFromEnv leaves the header out if its variable is unset or blank, as Codex does.
func (r *reader) headerFromEnv() {
	if !r.member() {
		return
	}
	name := r.text()
	if r.refusesUser("a variable", name) {
		return
	}
	value, _ := r.loader.Env(name)
	if strings.TrimSpace(value) == "" {
		r.warn("is left out: its variable is not set")
		return
	}
	r.setHeader(r.at.member, r.literal(value))
}

func (r *reader) bearer() { r.setHeader("Authorization", "Bearer "+r.text()) }

func (r *reader) bearerFromEnv() { r.setHeader("Authorization", "Bearer "+r.variable(r.text())) }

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

func (r *reader) bareTimeout() {
	e := r.at.entry
	d := r.durationBy(e.timeoutUnit)
	if written, _ := scalar(r.at.value); d > 0 && d < time.Second && decimal().MatchString(written) {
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

// restartLimit refuses 0, which means no restart to some and no limit to others.
func (r *reader) restartLimit() {
	before := len(r.Problems)
	if r.Restart.Limit = r.integer(); r.Restart.Limit == 0 && len(r.Problems) == before {
		r.fail(`must be at least 1: leave it out for no limit, or set "policy" to "never"`)
	}
}

// queued reads 0 as no queue, which Limits spells as a negative number.
func (r *reader) queued() { r.Limits.Queued = cmp.Or(r.integer(), -1) }
