package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// How status and restart reach what is running: the daemon, and each serve --http.

// maxOwnersShown bounds the sessions that are named under an instance's row.
const maxOwnersShown = 10

// askRunning makes a request of all that run for the config, and returns their last replies.
// It fails with [control.ErrAbsent] if there are none. each, which may be nil, gets the other replies, one at a time.
func (a *app) askRunning(ctx context.Context, req control.Request, each func(control.Reply)) ([]control.Reply, error) {
	files, err := a.files()
	if err != nil {
		return nil, err
	}
	if req.Config, err = control.RealPaths(files); err != nil {
		return nil, control.ErrAbsent
	}
	var mu sync.Mutex
	take := func(reply control.Reply) {
		mu.Lock()
		defer mu.Unlock()
		if each != nil {
			each(reply)
		}
	}
	sockets := append([]string{control.DaemonSocket}, control.ServeSockets(req.Config)...)
	replies, errs := make([]control.Reply, len(sockets)), make([]error, len(sockets))
	var asking sync.WaitGroup
	for i, socket := range sockets {
		asking.Go(func() { replies[i], errs[i] = control.Ask(ctx, socket, req, take) })
	}
	asking.Wait()

	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, control.ErrAbsent) })
	if len(errs) == 0 {
		return nil, control.ErrAbsent
	}
	err = errors.Join(errs...)
	if errors.Is(err, commands.ErrUnknownServer) {
		return nil, misuse(err, fmt.Sprintf("`%s` lists the servers.", a.commandLine("status")))
	}
	return replies, daemonFailed(err)
}

// needsRunning explains that a command has found nothing to act on.
func (a *app) needsRunning(err error) error {
	if !errors.Is(err, control.ErrAbsent) {
		return err
	}
	return failed(err, fmt.Sprintf("This acts on the daemon, or on a serve --http. `%s` starts the daemon.", a.commandLine("up")))
}

func (a *app) askStatuses(ctx context.Context, op control.Op, servers []string) (all []commands.Status, err error) {
	replies, err := a.askRunning(ctx, control.Request{Op: op, Servers: servers}, nil)
	for _, reply := range replies {
		if reply.Listing != nil {
			all = append(all, reply.Listing.Statuses...)
		}
	}
	return all, err
}

// liveStatus fails with [control.ErrAbsent] if the command must start the servers itself.
func (a *app) liveStatus(ctx context.Context, servers []string, watch bool) error {
	if a.showSecrets { // what is running masks them
		return control.ErrAbsent
	}
	all, err := a.askStatuses(ctx, control.Status, servers)
	if err != nil {
		return err
	}
	if !watch {
		return a.printStatus(all, true)
	}
	latest := func() []commands.Status {
		all, _ := a.askStatuses(ctx, control.Status, servers) // the watch goes on through a restart of the daemon
		return all
	}
	if a.canDraw() {
		return a.draw(ctx, &dashboard{app: a, statuses: latest, keys: "q quits, and the servers go on"})
	}
	return a.pollChanges(ctx, latest)
}

// pollChanges prints a line for each instance that is new or has changed, until a signal or a failed write.
func (a *app) pollChanges(ctx context.Context, latest func() []commands.Status) error {
	var last []string
	for ticks := time.Tick(redrawEvery); ; {
		var now []string
		for _, s := range latest() {
			line := strings.TrimSuffix(describeChange(s)+"; "+describeOwners(s), "; ")
			now = append(now, line)
			if slices.Contains(last, line) {
				continue
			}
			if err := a.printChange(s, line); err != nil {
				return err
			}
		}
		last = now
		select {
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// describeOwners says whose an instance is, or is "" if it is nobody's.
func describeOwners(s commands.Status) string {
	switch {
	case s.Owner.Session != "":
		return "holds the state of " + text.Line(describeOwner(s.Owner))
	case len(s.Sessions) > maxOwnersShown:
		return "used by " + count(len(s.Sessions), "session")
	case len(s.Sessions) > 0:
		return "used by " + text.Line(strings.Join(collect(s.Sessions, describeOwner), ", "))
	case s.Owner.User != "":
		return "used by " + text.Line(s.Owner.User)
	}
	return ""
}

func describeOwner(o commands.Owner) string {
	if o.User == "" || o.Session == "" {
		return o.User + o.Session
	}
	return o.User + " (" + o.Session + ")"
}

func (a *app) restartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restart SERVER",
		Short: "Restart a server in the daemon, or in a serve --http",
		Long: `Restart each instance of a server in the daemon, or in a serve --http.
Sessions that had written to it are told that their state is lost.`,
		Args: takes(1, 1), ValidArgsFunction: a.completeServer,
		RunE: func(cmd *cobra.Command, args []string) error {
			stop := a.activity.show(func() string { return "restarting " + args[0] })
			all, err := a.askStatuses(cmd.Context(), control.Restart, args)
			stop()
			if all == nil {
				return a.needsRunning(err)
			}
			if down := a.printStatus(all, true); down != nil {
				return down
			}
			return err
		},
	}
}
