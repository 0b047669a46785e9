// Package cli is the mcpvisor command, built on the library's public API.
//
// Results go to standard output, and all else to standard error. Every command
// closes its runtime before it returns, also after a signal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/internal/version"
)

// app holds the global flags and the streams of one run.
type app struct {
	configs []string
	roots   []string
	json    bool
	verbose bool

	showSecrets bool
	session     string
	// answered holds the inputs that the person has given, as the variables that would preset them.
	answered []string

	out, err *stream
	activity *activity
	// interrupt stands in for the signal, while a form has the terminal in raw mode.
	interrupt func()
	hangups   chan os.Signal // gets SIGHUP for as long as that ends the command
	accepted  bool           // cobra has found no fault in the command line
}

func (a *app) subcommands() []*cobra.Command {
	return []*cobra.Command{
		a.checkCommand(),
		a.statusCommand(),
		a.toolsCommand(),
		a.inspectCommand(),
		a.callCommand(),
		a.taskCommand(),
		a.promptsCommand(),
		a.promptCommand(),
		a.resourcesCommand(),
		a.readCommand(),
		a.loginCommand(),
		a.logoutCommand(),
		a.serveCommand(),
		a.connectCommand(),
		a.upCommand(),
		a.downCommand(),
		a.restartCommand(),
		a.logsCommand(),
		a.historyCommand(),
		a.daemonCommand(),
		a.versionCommand(),
	}
}

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals, hangups := notifySignals()
	go awaitSignal(signals, hangups, cancel)

	a := &app{out: newStream(os.Stdout), err: newStream(os.Stderr), interrupt: func() { cancel(killedBy(syscall.SIGINT)) }}
	a.hangups = hangups
	a.activity = &activity{out: a.err}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return a.report(cmd, err)
}

func notifySignals() (signals, hangups chan os.Signal) {
	// A closed pipe becomes a write error, so that servers still get a clean stop.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals, hangups = make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(hangups, syscall.SIGHUP)
	}
	return signals, hangups
}

// takeHangups sends SIGHUP to the channel that it returns, and keeps it from ending the command.
func (a *app) takeHangups() <-chan os.Signal {
	taken := make(chan os.Signal, 1)
	signal.Notify(taken, syscall.SIGHUP)
	signal.Stop(a.hangups)
	return taken
}

// awaitSignal ends the command at the first signal. A second kills the process,
// and the runtime's watcher then ends the servers.
func awaitSignal(signals, hangups chan os.Signal, cancel context.CancelCauseFunc) {
	var first os.Signal
	select {
	case first = <-signals:
	case first = <-hangups:
	}
	signal.Stop(signals)
	signal.Stop(hangups)
	number, _ := first.(syscall.Signal)
	cancel(killedBy(number))
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "mcpvisor",
		Short: "Check, run, call and serve the MCP servers of a config file",
		Example: `  mcpvisor status -c mcp.json
  mcpvisor tools -c mcp.json read a file
  mcpvisor call -c mcp.json files__read_text_file path=README.md`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Whatever cobra itself refuses comes before this, and is bad usage.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			a.accepted = true
			if err := a.checkShowSecrets(cmd); err != nil {
				return err
			}
			return checkRoots(a.roots)
		},
	}
	root.SetVersionTemplate("mcpvisor {{.Version}}\n")
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", a.out.width())))
	flags := root.PersistentFlags()
	flags.StringArrayVarP(&a.configs, "config", "c", nil, "config `FILE`; repeat it to merge files, of which the last wins")
	flags.StringArrayVar(&a.roots, "root", nil, "offer servers the folder `DIR` as a root; repeatable")
	flags.BoolVar(&a.json, "json", false, "print JSON, for programs")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log what servers and their supervisors do")
	flags.BoolVar(&a.showSecrets, "show-secrets", false, "do not mask secrets in the config, errors and stderr")
	flags.StringVar(&a.session, "session", "", "use the daemon's session `NAME` in this folder, which has its own state")
	_ = root.MarkPersistentFlagDirname("root")
	root.AddCommand(a.subcommands()...)
	root.InitDefaultCompletionCmd()
	// Cobra would print its help and succeed, and a shell would then run that.
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error {
			return misuse(errors.New("completion needs a shell that it knows"), "Name bash, zsh, fish or powershell.")
		}
	}
	return root
}

// checkRoots refuses a misspelt root. A server may ignore a root that does not
// exist, and then allow the wider folders of its own config.
func checkRoots(roots []string) error {
	for _, dir := range roots {
		if !isFolder(dir) {
			return misuse(fmt.Errorf("--root %s is not a folder", dir), "Give a folder that exists.")
		}
	}
	return nil
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.out.json(map[string]string{"version": version.String()})
			}
			a.out.printf("mcpvisor %s\n", version.String())
			return nil
		},
	}
}

// takes accepts from least to most arguments, or any more if most is negative.
func takes(least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return errors.New("an argument is missing")
		case most >= 0 && len(args) > most:
			return errors.New("too many arguments")
		}
		return nil
	}
}
