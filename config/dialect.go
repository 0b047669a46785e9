package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Dialect names the host that a file was written for. Every key is read in
// every dialect, which settles what hosts disagree on, such as the unit of
// "timeout" and what is a variable.
type Dialect string

// The dialects. The zero value detects one for each file.
const (
	Generic       Dialect = "generic" // no host's, whatever the file looks like
	ClaudeDesktop Dialect = "claude-desktop"
	ClaudeCode    Dialect = "claude-code"
	Cursor        Dialect = "cursor"
	VSCode        Dialect = "vscode"
	Windsurf      Dialect = "windsurf"
	Gemini        Dialect = "gemini"
	Cline         Dialect = "cline"
	Roo           Dialect = "roo"
	OpenCode      Dialect = "opencode"
	Zed           Dialect = "zed"
	Codex         Dialect = "codex"
	Crush         Dialect = "crush"
	Aether        Dialect = "aether"
	Toolnexus     Dialect = "toolnexus"
	Goose         Dialect = "goose"
	LibreChat     Dialect = "librechat"
	Kiro          Dialect = "kiro"
	Copilot       Dialect = "copilot"
	AmazonQ       Dialect = "amazon-q"
	Qwen          Dialect = "qwen"
	MCPorter      Dialect = "mcporter"
)

// A dialect is how one host's files are recognised, and what they mean.
type dialect struct {
	name Dialect

	paths     []string // patterns for the end of the file's path
	schema    string   // part of its "$schema"
	wrapper   string
	telltales []string // marks of an entry that only this host writes
	hints     []string // marks that others borrow: they suggest the unit alone

	unit         time.Duration // of a bare "timeout"; zero if the host has none
	secondsUpTo  int64         // a larger "timeout" is in milliseconds
	connectOnly  bool          // "timeout" bounds the start, not calls
	emptyIsAll   bool          // an empty allowlist filters nothing
	bareVars     bool          // $NAME is a variable
	doubleDollar bool          // $$ is a dollar sign
	runsCommands bool          // the host would run $(...)

	envPrefix         bool // $env:NAME is a variable
	ownEnv            bool // the entry's "env" gives variables to its URL and headers
	userFields        bool // the host fills in {{NAME}} for each of its users
	literalArgs       bool // the "args" of a TOML file hold no variables
	unsetIsEmpty      bool // in "env" and "headers", an unset variable is empty
	skipsEmptyHeaders bool
	filtersAddUp      bool // an entry keeps to the tool filters of the one that it replaces
}

var dialects = []dialect{
	{name: Generic},
	{name: ClaudeDesktop, paths: []string{"claude_desktop_config.json"}},
	{name: Cursor, paths: []string{".cursor/*"}},
	{name: VSCode, paths: []string{".vscode/*", "*.code-workspace", "*devcontainer.json"}},
	{name: Windsurf, paths: []string{"mcp_config.json"}},
	{
		name: ClaudeCode, paths: []string{".mcp.json", ".claude.json", ".claude/*", ".claude-plugin/*"},
		schema: "claude-code", hints: []string{"headersHelper"}, unit: time.Millisecond,
	},
	{
		name: Gemini, paths: []string{".gemini/*", "gemini-extension.json"}, schema: "gemini",
		telltales: []string{"httpUrl", "trust"}, hints: []string{"includeTools", "excludeTools"},
		unit: time.Millisecond, bareVars: true, unsetIsEmpty: true, filtersAddUp: true,
	},
	{
		name: Qwen, paths: []string{".qwen/*", "qwen-extension.json"},
		unit: time.Millisecond, bareVars: true, unsetIsEmpty: true, filtersAddUp: true,
	},
	{
		name: Cline, paths: []string{"cline_mcp_settings.json"},
		hints: []string{"autoApprove", "transportType", "type=streamableHttp"}, unit: time.Second, secondsUpTo: 3600,
	},
	{name: Roo, paths: []string{".roo/*"}, hints: []string{"alwaysAllow", "watchPaths"}, unit: time.Second, secondsUpTo: 3600},
	{
		name: OpenCode, paths: []string{"opencode.json", "opencode.jsonc"}, schema: "opencode",
		telltales: []string{"type=local", "type=remote", "environment", "command=[]"}, unit: time.Millisecond,
	},
	{name: Zed, paths: []string{".zed/*", "zed/settings.json"}, wrapper: "context_servers", unit: time.Second, secondsUpTo: 999},
	{name: Codex, paths: []string{".codex/*"}, wrapper: "mcp_servers", literalArgs: true},
	{
		name: Crush, paths: []string{".crush.json", "crush.json"}, schema: "crush",
		telltales: []string{"mcp:type=stdio", "mcp:type=http", "mcp:type=sse"},
		unit:      time.Second, connectOnly: true, emptyIsAll: true, bareVars: true, runsCommands: true,
		unsetIsEmpty: true, skipsEmptyHeaders: true,
	},
	{name: Aether, paths: []string{".aether/*"}, telltales: []string{"proxy=true"}, bareVars: true, doubleDollar: true},
	{name: Toolnexus, schema: "toolnexus", unit: time.Millisecond},
	{name: Goose, paths: []string{"goose/config.yaml"}, wrapper: gooseWrapper, unit: time.Second, emptyIsAll: true, ownEnv: true},
	{
		name: LibreChat, paths: []string{"librechat*.y*ml"}, unit: time.Millisecond, userFields: true,
		telltales: []string{"chatMenu", "customUserVars", "serverInstructions"},
	},
	{name: Kiro, paths: []string{".kiro/*/*"}, unit: time.Millisecond},
	{name: Copilot, paths: []string{".copilot/*"}, unit: time.Millisecond},
	{name: AmazonQ, paths: []string{".amazonq/*", ".amazonq/*/*", "amazonq/mcp.json"}, unit: time.Millisecond},
	{name: MCPorter, paths: []string{"mcporter.json", "mcporter.jsonc"}, schema: "mcporter", envPrefix: true},
}

func findDialect(matches func(*dialect) bool) *dialect {
	for i := range dialects {
		if matches(&dialects[i]) {
			return &dialects[i]
		}
	}
	return nil
}

// detect sets the dialect of d, from the strongest evidence that there is.
func (d *document) detect(explicit Dialect) {
	name := strings.ToLower(filepath.Base(d.abs))
	schema, _ := d.root["$schema"].(string)
	for _, matches := range []func(*dialect) bool{
		func(c *dialect) bool { return c.name == explicit },
		func(c *dialect) bool { return slices.Contains(c.paths, name) },
		func(c *dialect) bool { return slices.ContainsFunc(c.paths, d.pathEndsIn) },
		func(c *dialect) bool { return c.schema != "" && strings.Contains(schema, c.schema) },
		func(c *dialect) bool { return c.wrapper != "" && d.wrapped(c.wrapper) != nil },
	} {
		if d.dialect = findDialect(matches); d.dialect != nil {
			return
		}
	}
	d.guessed = true
	d.dialect = findDialect(func(c *dialect) bool {
		return slices.ContainsFunc(d.entries, func(e *entry) bool { return slices.ContainsFunc(c.telltales, e.bears) })
	})
	if d.dialect == nil {
		d.dialect = &dialects[0]
	}
}

// pathEndsIn matches only as many names as pattern has: a project may lie anywhere.
func (d *document) pathEndsIn(pattern string) bool {
	names := strings.Split(strings.ToLower(filepath.ToSlash(d.abs)), "/")
	end := names[max(0, len(names)-1-strings.Count(pattern, "/")):]
	return text.Match(pattern, strings.Join(end, "/"))
}

// bears reports whether e has a mark of the form [wrapper:]key[=value].
func (e *entry) bears(mark string) bool {
	if wrapper, rest, ok := strings.Cut(mark, ":"); ok {
		return e.wrapper == wrapper && e.bears(rest)
	}
	key, want, valued := strings.Cut(mark, "=")
	members, _ := e.value.(object)
	got, ok := members[key]
	if _, isList := got.([]any); isList {
		got = "[]"
	}
	value, _ := scalar(got)
	return ok && (!valued || value == want)
}

// timeoutUnit returns the unit of the bare "timeout" of e, whose whole part is n.
func (e *entry) timeoutUnit(n int64) time.Duration {
	c := e.doc.dialect
	switch {
	case c.unit != 0 && !e.doc.guessed:
		if c.secondsUpTo > 0 && n > c.secondsUpTo {
			return time.Millisecond
		}
		return c.unit
	case n < 1000:
		return time.Second
	case n > 3600:
		return time.Millisecond
	}
	if own := findDialect(func(c *dialect) bool {
		return c.unit != 0 && slices.ContainsFunc(slices.Concat(c.telltales, c.hints), e.bears)
	}); own != nil {
		return own.unit
	}
	return cmp.Or(c.unit, time.Second) // seconds cut no call short
}
