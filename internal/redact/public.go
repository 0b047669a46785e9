package redact

import (
	"regexp"
	"slices"
	"strings"
)

// Option names, paths and package names are what a failed start complains of.
// The rules here recognise them, and whatever they do not stays masked.

// words is lower-case, Capitalised or camelCase words and short numbers, with
// punctuation between them. A random key is almost never that.
const (
	word  = `(?:(?:\p{Lu}?\p{Ll}{1,20}(?:\p{Lu}\p{Ll}{2,20}){0,3}|\p{Lu}{1,6})\d{0,4}|\d{1,4})`
	words = word + `(?:[-_./\\ :;@]+` + word + `)*`
)

var (
	longOption = regexp.MustCompile(`^--` + words + `$`)
	// "-psecret" is how database clients take a password.
	oneDashOption = regexp.MustCompile(`^-(?:[a-zA-Z]|[a-oq-z][a-z]{1,15}(?:-[a-z]{1,15})*)$`)
	pathStart     = regexp.MustCompile(`^(?:(?:~|\.\.?)?/|[a-zA-Z]:[/\\]|\.\.?\\)`)
	wordyPath     = regexp.MustCompile(`^[~./\\]*` + words + `[/\\]?$`)
	fileName      = regexp.MustCompile(`^(?:[a-zA-Z]:)?[\pL\d_./\\ ~@-]+\.(?:[cm]?[jt]s|py|rb|php|sh|jar|dll|exe|json|ya?ml|toml|env|txt|db|sqlite3?|pem|crt)$`)
	scopedPackage = regexp.MustCompile(`^@[a-z0-9-]+/` + words + `$`)
	packageName   = regexp.MustCompile(`^@?` + words + `(?:\[[a-z,-]+\])?(?:[=<>~]=[\d.]+)?$`)
	runner        = regexp.MustCompile(`(?i)(?:^|[/\\])(?:npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|uvx?|pipx|py|python[\d.]*|docker|podman)(?:\.exe|\.cmd)?$`)
	shell         = regexp.MustCompile(`(?i)(?:^|[/\\])(?:(?:ba|da|z)?sh|cmd)(?:\.exe)?$`)
	secretName    = regexp.MustCompile(`(?i)key|token|secret|pass|credential|auth`)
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
func SuggestsSecret(name string) bool { return secretName.MatchString(name) }

func isOption(arg string) bool {
	return longOption.MatchString(arg) && !strings.ContainsAny(arg, " :;@/") || oneDashOption.MatchString(arg)
}

// isPath judges the value of the variable or option name. A key in base64 can
// start with a slash too, so that alone is not enough.
func isPath(name, value string) bool {
	rooted := pathStart.MatchString(value)
	if SuggestsSecret(name) {
		return rooted && fileName.MatchString(value)
	}
	oneWord := !strings.Contains(value, " ")
	return rooted && wordyPath.MatchString(value) || (rooted || oneWord) && fileName.MatchString(value)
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
		case SuggestsSecret(option):
			public[i] = isPath(option, arg) || strings.HasPrefix(arg, "--") && isOption(arg)
		default:
			public[i] = isOption(arg) || isPath(option, arg) || scopedPackage.MatchString(arg)
		}
		option = ""
		if strings.HasPrefix(arg, "-") && !assigns {
			option = arg
		}
	}
	for _, i := range packageArguments(command, args) {
		public[i] = public[i] || packageName.MatchString(args[i])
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
	if !runner.MatchString(command) {
		return nil
	}
	for ; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(runnerWords, arg), runner.MatchString(arg):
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
	return shell.MatchString(command) && slices.Contains([]string{"-c", "-lc", "/c", "/C"}, arg)
}

// endsInPublicWord judges the last word of a shell's script, such as "python -m server".
func endsInPublicWord(script string) bool {
	fields := strings.Fields(strings.TrimPrefix(script, "exec "))
	return len(fields) > 1 && publicArguments(fields[0], fields[1:])[len(fields)-2]
}
