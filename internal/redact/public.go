package redact

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// Option names, paths and package names are what a failed start complains of.
// The rules here recognise them, and whatever they do not stays masked.

var (
	wordPattern   = lazy.Regexp(`^(?:[A-Z]?[a-z]+(?:[A-Z][a-z]{2,}){0,3}|[A-Z]{1,6})?\d{0,4}$`)
	longOption    = lazy.Regexp(`^--\w[\w.-]*$`)
	oneDashOption = lazy.Regexp(`^-(?:[a-zA-Z]|[a-oq-z][a-z-]+)$`) // not "-psecret", as database clients take it
	pathStart     = lazy.Regexp(`^(?:(?:~|\.\.?)?/|[a-zA-Z]:[/\\]|\.\.?\\)`)
	notInPath     = lazy.Regexp(`[!"#$%&'*+,<=>?^{|}\n]`)
	fileName      = lazy.Regexp(`^(?:[a-zA-Z]:)?[^:]+\.(?:[cm]?[jt]s|py|rb|php|sh|jar|dll|exe|json|ya?ml|toml|env|txt|db|sqlite3?|pem|crt)$`)
	scopedPackage = lazy.Regexp(`^@[a-z0-9-]+/[a-z0-9@._-]+$`)
	packageName   = lazy.Regexp(`^@?\w[\w./:@-]*(?:\[[a-z,-]+\])?(?:[=<>~]=[\d.]+)?$`)
	runner        = lazy.Regexp(`(?i)(?:^|[/\\])(?:npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|uvx?|pipx|py|python[\d.]*|docker|podman)(?:\.exe|\.cmd)?$`)
	shell         = lazy.Regexp(`(?i)(?:^|[/\\])(?:(?:ba|da|z)?sh|cmd)(?:\.exe)?$`)
	shortSecret   = lazy.Regexp(`(?i)(?:^|[-_])(?:p|pw|pwd|pat|pin)$`)
	secretName    = lazy.Regexp(`(?i)key|token|secret|pass|credential|auth`)
)

// What may stand between a runner and its package.
var (
	runnerWords = []string{
		"run", "exec", "dlx", "x", "tool", "--",
		"-y", "--yes", "-q", "--quiet", "--silent", "-u", "-i", "--interactive", "--rm", "--init", "-m",
	}
	packageOptions = []string{"--package", "--from", "--with"}
	valueOptions   = []string{"-e", "--env", "--env-file", "-v", "--volume", "--mount", "--network", "--directory", "--project", "--python"}
)

// SuggestsSecret reports whether the name of a variable or option says that its value is a secret.
// It also picks the inherited variables that key the listing cache, so a new word makes stored listings miss.
func SuggestsSecret(name string) bool { return secretName().MatchString(name) }

// namesSecret is SuggestsSecret with the abbreviations, such as "-p" and "GITHUB_PAT".
func namesSecret(name string) bool { return SuggestsSecret(name) || shortSecret().MatchString(name) }

// isWords reports whether s is lower-case, Capitalised or camelCase words and
// short numbers, with anything else between them. A random key is almost never that.
func isWords(s string) bool {
	const longest = 24
	separates := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(s, separates) {
		if len(word) > longest || !wordPattern().MatchString(word) {
			return false
		}
	}
	return true
}

func isOption(arg string) bool {
	return (longOption().MatchString(arg) || oneDashOption().MatchString(arg)) && isWords(arg)
}

// isPath judges the value of the variable or option name. A key in base64 can
// start with a slash too, so that alone is not enough.
func isPath(name, value string) bool {
	rooted := pathStart().MatchString(value)
	switch {
	case notInPath().MatchString(value):
		return false
	case namesSecret(name):
		return rooted && fileName().MatchString(value)
	case rooted:
		return fileName().MatchString(value) || isWords(value)
	}
	return fileName().MatchString(value) && isWords(value) && !strings.Contains(value, " ")
}

// publicArguments tells for each argument whether it is known to hold no secret.
func publicArguments(command string, args []string) []bool {
	public := make([]bool, len(args))
	option := "" // the argument before, if this one may be its value
	for i, arg := range args {
		name, value, assigns := strings.Cut(arg, "=")
		switch {
		case assigns:
			public[i] = isOption(name) && (value == "" || isPath(name, value))
		case namesSecret(option):
			public[i] = isPath(option, arg) || strings.HasPrefix(arg, "--") && isOption(arg)
		default:
			public[i] = isOption(arg) || isPath(option, arg) || scopedPackage().MatchString(arg) && isWords(arg)
		}
		option = ""
		if strings.HasPrefix(arg, "-") && !assigns {
			option = arg
		}
	}
	for _, i := range packageArguments(command, args) {
		public[i] = public[i] || packageName().MatchString(args[i]) && !strings.Contains(args[i], "://")
	}
	return public
}

// packageArguments returns where a runner such as npx is told what to run. Only
// its place tells "mcp-server-git" from a passphrase, so the search ends at an
// unknown option, which may or may not take a value.
func packageArguments(command string, args []string) (found []int) {
	i := 0
	if len(args) > 1 && isScriptOption(command, args[0]) { // cmd /c npx ...
		command, i = args[1], 2
	}
	if !runner().MatchString(command) {
		return nil
	}
	for ; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(runnerWords, arg), runner().MatchString(arg):
		case slices.Contains(valueOptions, arg):
			i++
		case slices.Contains(packageOptions, arg) && i+1 < len(args):
			i++
			found = append(found, i)
		case !strings.HasPrefix(arg, "-"):
			return append(found, i)
		case !strings.Contains(arg, "="):
			return found
		}
	}
	return found
}

// isScriptOption reports whether a command line for a shell follows arg.
func isScriptOption(command, arg string) bool {
	return shell().MatchString(command) && slices.Contains([]string{"-c", "-lc", "/c", "/C"}, arg)
}

// endsInPublicWord judges the last word of a shell's script, such as "python -m server".
func endsInPublicWord(script string) bool {
	fields := strings.Fields(strings.TrimPrefix(script, "exec "))
	return len(fields) > 1 && publicArguments(fields[0], fields[1:])[len(fields)-2]
}
