package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/connect"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/daemon"
	"github.com/mcpvisor/mcpvisor/internal/folders"
	"github.com/mcpvisor/mcpvisor/internal/logqueue"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// startUpTime is when connect has most likely passed on an editor's first list of tools.
const startUpTime = 500 * time.Millisecond

func (a *app) connectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "connect",
		Short: "Serve all servers on stdio, through the daemon",
		Long: `Serve all servers as one MCP server on stdio, through the daemon. This is an
editor's one entry. The daemon is started if need be, and then ends after
30 minutes with no client. The editor keeps its connection if the daemon ends.`,
		Example: `  mcpvisor connect -c ~/mcp.json`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			req, err := a.request(control.Connect)
			if err != nil {
				return err
			}
			defer time.AfterFunc(startUpTime, shrink).Stop()
			err = connect.Run(cmd.Context(), os.Stdin, os.Stdout, func(ctx context.Context, editor control.Editor) (connect.Link, error) {
				req.Editor = &editor
				conn, _, err := daemon.Reach(ctx, req)
				return conn, err
			})
			return daemonFailed(err)
		},
	}
}

// shrink gives back the megabytes that starting has left, since each editor has a connect of its own.
// A relay checks no schemas, and allocates too little for the collector to run by itself.
func shrink() {
	schema.Unload()
	debug.FreeOSMemory()
}

func daemonFailed(err error) error {
	if errors.Is(err, control.ErrConfig) || errors.Is(err, control.ErrVersion) {
		return misuse(err)
	}
	return err
}

func (a *app) upCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "up",
		Short: "Start the daemon, so that servers keep their state between commands",
		Long: `Start the daemon if need be, and give it the config. The commands of one folder
are then one session, and a server starts when it is first called.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			req, err := a.request(control.Up)
			if err != nil {
				return err
			}
			conn, reply, err := daemon.Reach(cmd.Context(), req)
			if err != nil {
				return daemonFailed(err)
			}
			_ = conn.Close()
			if a.json {
				return a.out.json(map[string]int{"pid": reply.PID})
			}
			a.note("The daemon (pid %d) has the config. `%s` stops its servers.", reply.PID, a.commandLine("down"))
			return nil
		},
	}
}

func (a *app) downCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop all that the daemon runs for the config",
		Long: `Stop all that the daemon runs for the config, and the daemon with its last config.
It returns when the processes are gone. A connected editor starts them again with its next request.`,
		Args: takes(0, 0),
	}
	all := cmd.Flags().Bool("all", false, "stop the daemon, with all its configs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		req := control.Request{Op: control.Down}
		if !*all {
			if req, err = a.request(control.Down); err != nil {
				return err
			}
		}
		stop := a.activity.show(func() string { return "stopping servers" })
		err = daemon.Down(cmd.Context(), req.Config)
		stop()
		if errors.Is(err, control.ErrAbsent) {
			a.note("Nothing was running.")
			return nil
		}
		return err
	}
	return cmd
}

func (a *app) daemonCommand() *cobra.Command {
	cmd := &cobra.Command{Use: daemon.Command, Short: "Run the daemon in the foreground", Hidden: true, Args: takes(0, 0)}
	idleLimit := cmd.Flags().Duration("idle", 30*time.Minute, "end after this long with no client, unless up was run")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *idleLimit <= 0 {
			return misuse(errors.New("--idle must be positive"))
		}
		// The log is a file that nothing rotates, and logs has all that is about a server.
		log, stopLog := logqueue.New(a.serviceLog().WithOptions(zap.IncreaseLevel(zapcore.ErrorLevel)))
		defer stopLog()
		plain := &app{activity: &activity{out: a.err}} // no flag of this run holds for its clients
		return daemon.Run(cmd.Context(), daemon.Options{
			Builder: plain.builder, TokenDir: tokenDirIn, Input: inputFrom, Logins: gatewayLogins(), IdleLimit: *idleLimit, Log: log,
		})
	}
	return cmd
}

// tokenDirIn returns the folder of logins for a command with other variables. On macOS no variable moves it.
func tokenDirIn(lookup func(string) (string, bool)) string {
	if dir, _ := lookup("APPDATA"); runtime.GOOS == "windows" && filepath.IsAbs(dir) {
		return ownPath(func() (string, error) { return dir, nil }, folders.Tokens)
	}
	if runtime.GOOS != "linux" {
		return ownPath(os.UserConfigDir, folders.Tokens)
	}
	configDir := func() (string, error) {
		if dir, _ := lookup("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
			return dir, nil
		}
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".config"), err
	}
	return ownPath(configDir, folders.Tokens)
}

// restartInDaemon has the daemon's instances of a server take up a changed login.
func (a *app) restartInDaemon(ctx context.Context, server string) {
	req, err := a.request(control.Restart)
	if err != nil {
		return
	}
	req.Servers = []string{server}
	if _, err := control.Ask(ctx, control.DaemonSocket, req, nil); errors.Is(err, control.ErrVersion) {
		a.note("The daemon was not told: %v", err)
	}
}
