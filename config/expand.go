package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// maxExpandedBytes bounds what variables and files add to one load.
const maxExpandedBytes = 64 << 20

var (
	// reference matches each form that is a variable in some dialect. Braces
	// nest once, for ${A:-${B}}.
	reference    = lazy.Regexp(`\$\$\{user\.id\}|\$\$\{?|\$\(|\$\{(?:[^{}]|\{[^{}]*\})*\}|\{(?:env|file):(?:\$\{user\.id\}|[^{}])+\}|\$env:\w+|\$[A-Za-z_]\w*|\$\{`)
	variableName = lazy.Regexp(`^[A-Za-z_][\w.()]*$`)
	// template matches the inside of Continue's ${{ secrets.NAME }}.
	template = lazy.Regexp(`^\{\s*(secrets|inputs)\.([\w.-]+)\s*\}$`)
	// userField matches what LibreChat fills in for each of its users.
	userField = lazy.Regexp(`\{\{\w+\}\}`)
	hostOnly  = []string{"command", "config", "workspaceFolder", "secret", "secrets"}
)

// expand replaces the variables in s, once: their values are literal.
func (r *reader) expand(s string) string {
	return r.replace(s, func(value string) string { return value })
}

// replace is expand, with each value passed through put.
func (r *reader) replace(s string, put func(value string) string) string {
	doc := r.at.entry.doc
	if doc.literal || !strings.ContainsAny(s, "${") || r.reads("args") && doc.dialect.literalArgs && doc.format == formatTOML {
		return s
	}
	if doc.dialect.userFields && userField().MatchString(s) {
		r.fail("holds a {{...}} that only its own host can fill in")
	}
	return reference().ReplaceAllStringFunc(s, func(ref string) string {
		switch {
		case ref == "$"+userVariable:
			if r.at.key != nil {
				r.fail("cannot hold ${user.id} as text, since it always stands for the user")
			}
			return userVariable
		case ref == "$${", ref == "$$" && doc.dialect.doubleDollar:
			return ref[1:]
		case ref == "$(" && doc.dialect.runsCommands:
			r.fail("holds $(...), which is never run: put its output in a variable")
		case ref == "$$", ref == "$(":
		case strings.Contains(ref, "{"):
			if inner, closed := strings.CutSuffix(ref[strings.IndexByte(ref, '{')+1:], "}"); closed {
				if value, ok := r.evaluate(inner); ok {
					return put(r.charge(value))
				}
			}
			if k := r.at.key; k == nil {
				r.fail("holds a ${ that starts no variable: write ${NAME}, or $${ for the text itself")
			} else if !k.sets("args") && !k.sets("command") { // there it may be a shell's
				r.warn("holds a ${ that starts no variable, and is taken literally")
			}
		case strings.HasPrefix(ref, "$env:") && doc.dialect.envPrefix:
			return put(r.charge(r.variable(strings.TrimPrefix(ref, "$env:"))))
		case doc.dialect.bareVars:
			return put(r.charge(r.bareVariable(ref[1:])))
		}
		return ref
	})
}

// reads reports whether the current setting is one of these keys.
func (r *reader) reads(names ...string) bool {
	return r.at.key != nil && slices.ContainsFunc(names, r.at.key.sets)
}

// evaluate returns the value of ${inner}, or false if that is no variable of
// ours, as a shell's ${1} and ${name%.txt} are not.
func (r *reader) evaluate(inner string) (string, bool) {
	if parts := template().FindStringSubmatch(inner); parts != nil {
		if parts[1] == "inputs" {
			return r.ask(parts[2]), true
		}
		return r.variable(parts[2]), true
	}
	name, fallback, hasFallback := strings.Cut(inner, ":-")
	kind, argument, hasKind := strings.Cut(name, ":")
	switch {
	case name == "user.id":
		return r.userID(), true
	case !hasKind && namesUser(name) && r.reads("command", "args"):
		return "", false // it may be a shell's, which sees it after the user is filled in
	case kind != "file" && r.refusesUser("a variable or input", name):
		return "", true
	case !hasKind:
		if value, ok := r.builtin(name); ok {
			return value, true
		}
	case kind == "env":
		name = argument
	case kind == "input":
		return r.ask(argument), true
	case kind == "file":
		return strings.TrimSpace(r.include(r.expand(argument))), true
	case slices.Contains(hostOnly, kind):
		r.fail("uses ${%s:...}, which only its own host can resolve", kind)
		return "", true
	}
	if kind != "env" && !variableName().MatchString(name) {
		return "", false
	}
	if !hasFallback {
		return r.variable(name), true
	}
	if value, _ := r.loader.Env(name); value != "" {
		return r.literal(value), true
	}
	return r.expand(fallback), true
}

func (r *reader) builtin(name string) (string, bool) {
	if value, _ := r.loader.Env(name); value != "" && (name == "CLAUDE_PLUGIN_ROOT" || name == "CLAUDE_PROJECT_DIR") {
		return value, true
	}
	switch name {
	case "workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR":
		return r.workspace(name), true
	case "workspaceFolderBasename":
		return filepath.Base(r.workspace(name)), true
	case "extensionPath", "CLAUDE_PLUGIN_ROOT":
		return cmp.Or(r.at.entry.project, r.loader.Project), true
	case "userHome":
		return r.home(), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	}
	return "", false
}

func (r *reader) home() string {
	home, _ := r.loader.Env("HOME")
	if home == "" {
		var err error
		if home, err = os.UserHomeDir(); err != nil {
			r.fail("needs the home folder: %v", err)
		}
	}
	return home
}

func (r *reader) variable(name string) string {
	if value, ok := r.Env[name]; ok && r.at.entry.doc.dialect.ownEnv && r.reads("url", "headers") {
		return value
	}
	value, ok := r.loader.Env(name)
	if !ok && variableName().MatchString(name) {
		r.unset("needs the variable %s, which is not set", name)
	} else if !ok {
		r.fail("must name a variable that is set") // it may be the secret itself
	}
	return r.literal(value)
}

// bareVariable is variable for $name, which may be the end of a password.
func (r *reader) bareVariable(name string) string {
	if _, ok := r.loader.Env(name); !ok && name != strings.ToUpper(name) {
		r.unset("has a $ before the name of a variable that is not set")
		return ""
	}
	return r.variable(name)
}

// unset reports a missing variable. It fails the server, unless the file's host reads it as empty.
func (r *reader) unset(format string, args ...any) {
	if doc := r.at.entry.doc; doc.dialect.unsetIsEmpty && !doc.guessed && r.reads("env", "headers") {
		r.warn(format+": it is read as empty", args...)
	} else {
		r.fail(format, args...)
	}
}

func (r *reader) ask(id string) string {
	if r.loader.Input == nil || r.Disabled { // nobody is asked on behalf of a server that will not start
		r.fail("needs the input %q, and there is nobody to ask: write its value or a variable in its place", id)
		return ""
	}
	value, err := r.answers.get(id, func() (string, error) {
		input := r.at.entry.doc.inputs[id]
		input.ID = id
		return r.loader.Input(input)
	})
	if err != nil {
		r.fail("needs the input %q: %v", id, err)
	}
	return r.literal(value)
}

// charge returns s, or nothing once the load has grown past its limit.
func (r *reader) charge(s string) string {
	if r.expanded += len(s); r.expanded > maxExpandedBytes {
		r.fail("takes variables and files past the limit of %d MiB", maxExpandedBytes>>20)
		return ""
	}
	return s
}

// expandAll returns value with each string in it expanded.
func (r *reader) expandAll(value any) any {
	switch v := value.(type) {
	case string:
		return r.expand(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = r.expandAll(item)
		}
		return list
	case object:
		members := make(object, len(v))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			members[name] = r.expandAll(v[name])
		}
		return members
	}
	return value
}

// findInputs reads VS Code's descriptions of the values that it asks for.
func (d *document) findInputs() {
	d.inputs = map[string]Input{}
	var items []any
	for _, path := range []string{"inputs", "mcp.inputs", "settings.mcp.inputs", "customizations.vscode.mcp.inputs"} {
		items = append(items, asList(lookup(d.root, path))...)
	}
	for _, item := range items {
		fields, _ := item.(object)
		input := Input{Password: fields["password"] == true}
		input.ID, _ = scalar(fields["id"])
		input.Description, _ = scalar(fields["description"])
		input.Default, _ = scalar(fields["default"])
		for _, option := range asList(fields["options"]) {
			if labelled, ok := option.(object); ok {
				option = labelled["value"]
			}
			if value, ok := scalar(option); ok {
				input.Options = append(input.Options, value)
			}
		}
		d.inputs[input.ID] = input
	}
}
