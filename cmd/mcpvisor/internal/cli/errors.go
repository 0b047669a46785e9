package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

const mayHaveRun = "It may have run: check its effect before you repeat it."

// failure is an error with its exit code and what to do next. Any other error
// that a command returns exits with exitFailed.
type failure struct {
	code int
	err  error // nil if the output has said it all
	next []string
}

// killedBy has the code that a shell reports for a signal.
func killedBy(signal syscall.Signal) *failure { return &failure{code: 128 + int(signal)} }

func (f *failure) Error() string {
	if f.err == nil {
		return fmt.Sprint("exit code ", f.code)
	}
	return f.err.Error()
}

func (f *failure) Unwrap() error { return f.err }

// misuse is a fault in the command line or the config.
func misuse(err error, next ...string) error { return &failure{exitUsage, err, next} }

// failed is a fault of a tool or server.
func failed(err error, next ...string) error { return &failure{exitFailed, err, next} }

// report prints how a command ended, and returns the exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	if errors.Is(a.out.err, syscall.EPIPE) {
		return killedBy(syscall.SIGPIPE).code
	}
	if a.out.err != nil {
		err = failed(a.out.err, "The command has run, but its output is incomplete. Send it elsewhere.")
	}
	if err == nil {
		return 0
	}
	f, ok := errors.AsType[*failure](err)
	switch {
	case !ok && a.accepted:
		f = &failure{code: exitFailed, err: err}
	case !ok:
		f = &failure{exitUsage, err, []string{fmt.Sprintf("Run `%s --help` for usage.", cmd.CommandPath())}}
		if cmd.HasParent() {
			f.next = []string{"Usage: " + cmd.UseLine(), fmt.Sprintf("`%s --help` says more.", cmd.CommandPath())}
		}
	}
	a.complain(f.err, f.next)
	return f.code
}

func (a *app) complain(err error, next []string) {
	if err != nil {
		a.err.printf("%s", a.err.wrap("", a.err.paint(red, "mcpvisor: ")+text.Block(strings.TrimSpace(err.Error()))))
	}
	for _, line := range next {
		a.err.printf("  %s\n", text.Line(line))
	}
}

// quoteStderr returns the end of a server's stderr, as lines of a failure.
func quoteStderr(s commands.Status) []string {
	return collect(lastStderr(s), func(line string) string { return "| " + line })
}

// remedies returns the next steps for servers that are not connected, each step once.
func (a *app) remedies(down ...commands.Status) (next []string) {
	var misconfigured, others []string
	for _, s := range down {
		switch {
		case s.State == commands.NeedsAuth:
			next = append(next, fmt.Sprintf("Log in with `%s`.", a.commandLine("login", s.Server)))
		case errors.Is(s.Cause, transport.ErrHopeless):
			misconfigured = append(misconfigured, s.Server)
		default:
			others = append(others, s.Server)
		}
	}
	if len(misconfigured) > 0 {
		next = append(next, fmt.Sprintf("Install or set what is missing, or mend the config that `%s` shows.", a.commandLine("check", misconfigured...)))
	}
	if len(others) > 0 {
		next = append(next, fmt.Sprintf("`%s` shows the config, and --verbose logs each attempt.", a.commandLine("check", others...)))
	}
	return next
}

// requestFailed adds the next step to the error of a request to a server.
func (a *app) requestFailed(rt backend, server string, err error) error {
	var next []string
	status, _ := rt.Status(server)
	if errors.Is(err, commands.ErrUnavailable) {
		next = quoteStderr(status)
	}
	switch {
	case errors.Is(err, commands.ErrStateLost) && errors.Is(err, commands.ErrOutcomeUnknown):
		return failed(err, append(next, "It may have run.")...)
	case errors.Is(err, commands.ErrStateLost):
		return failed(err, next...) // It says what to do, and any other advice would lead to a repeat.
	case errors.Is(err, commands.ErrNeedsAuth):
		next = append(next, fmt.Sprintf("Log in with `%s`, adding --scope for each scope that is named above.", a.commandLine("login", server)))
	case errors.Is(err, commands.ErrTimeout):
		next = append(next, `To wait longer, raise "callTimeout" in the server's entry.`)
	case errors.Is(err, commands.ErrTooLarge):
		next = append(next, `Ask for less, or raise "limits.messageBytes" in the server's entry.`)
	default:
		next = append(next, "Run it with --verbose to see what the server logs.")
	}
	if errors.Is(err, commands.ErrOutcomeUnknown) {
		next = append(next, mayHaveRun)
	}
	return failed(err, next...)
}

// commandLine returns a command that can be pasted, with this run's config flags.
func (a *app) commandLine(command string, args ...string) string {
	words := []string{"mcpvisor", command}
	for _, path := range a.configs {
		words = append(words, "-c", shellQuote(path))
	}
	for _, arg := range args {
		words = append(words, shellQuote(arg))
	}
	return strings.Join(words, " ")
}

func shellQuote(word string) string {
	if plain, _ := regexp.MatchString(`^[\w@%+=:,./-]+$`, word); plain {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// unknown refuses a name, and suggests those among known that are near it.
func unknown(kind, name string, known []string, next string) error {
	err := fmt.Errorf("unknown %s %q", kind, text.Cut(name, 128))
	if near := nearest(name, known); len(near) > 0 {
		return misuse(err, "Did you mean "+strings.Join(near, " or ")+"?", next)
	}
	return misuse(err, next)
}

// nearest returns up to three names that differ least from name, with or without their prefix.
func nearest(name string, known []string) []string {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "-", "_")) }
	bare := func(s string) string {
		if i := strings.LastIndex(s, "__"); i >= 0 {
			return s[i+2:]
		}
		return s
	}
	name = fold(text.Cut(name, 128))
	// A name may be one edit away for every three letters, and at most three.
	best := max(1, min(3, (len(bare(name))+2)/3))
	var found []string
	for _, candidate := range known {
		folded := fold(candidate)
		distance := min(levenshtein.ComputeDistance(name, folded), levenshtein.ComputeDistance(bare(name), bare(folded)))
		if len(name) >= 3 && strings.Contains(folded, name) {
			distance = min(distance, 1)
		}
		if distance < best {
			best, found = distance, nil
		}
		if distance == best {
			found = append(found, candidate)
		}
	}
	found = slices.Compact(slices.Sorted(slices.Values(found)))
	return found[:min(len(found), 3)]
}
