package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/journal"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Observed is what status, logs, history and restart act on, in the daemon and in serve --http alike.
type Observed struct {
	// Runtimes returns those of the config.
	Runtimes func() []*supervisor.Runtime

	logs    journal.Logs
	history journal.History
}

// Watch has b's runtime log to log and fill o. clientOf names whoever makes a call.
func (o *Observed) Watch(b *supervisor.Builder, log *zap.Logger, clientOf func(context.Context) string) *supervisor.Builder {
	both := zap.New(zapcore.NewTee(o.logs.Core(), log.Core()))
	return b.WithLogger(both).Use(o.history.Middleware(clientOf))
}

// Answer is a [control.Handler].
func (o *Observed) Answer(ctx context.Context, x *control.Exchange) (control.Reply, error) {
	for _, server := range x.Servers {
		if len(o.runtimesWith(server)) == 0 {
			return control.Reply{}, fmt.Errorf("%w %q", commands.ErrUnknownServer, server)
		}
	}
	namesOne := len(x.Servers) == 1
	switch {
	case x.Op == control.Status:
		return o.statuses(x.Servers), nil
	case x.Op == control.History:
		return o.calls(x.Limit, x.Payloads), nil
	case x.Op == control.Logs && namesOne:
		return control.Reply{}, o.sendLogs(ctx, x)
	case x.Op == control.Restart && namesOne:
		err := o.restart(ctx, x.Servers[0])
		return o.statuses(x.Servers), err
	}
	return control.Reply{}, fmt.Errorf("%q is not a request that can be answered here", x.Op)
}

func (o *Observed) runtimesWith(server string) []*supervisor.Runtime {
	return slices.DeleteFunc(o.Runtimes(), func(rt *supervisor.Runtime) bool {
		_, found := rt.Status(server)
		return !found
	})
}

// statuses gives one for each instance, and one for each server that has none.
func (o *Observed) statuses(servers []string) control.Reply {
	// A server with no instance at work is shown by the first of its fallbacks: a stopped instance, or else its own status.
	var all, fallbacks []commands.Status
	for _, rt := range o.Runtimes() {
		for _, s := range rt.Instances() {
			if s.State == commands.Idle || s.State == commands.Disabled {
				fallbacks = append(fallbacks, s)
			} else {
				all = append(all, s)
			}
		}
		fallbacks = append(fallbacks, rt.Statuses()...)
	}
	shown := map[string]bool{}
	for _, s := range all {
		shown[s.Server] = true
	}
	for _, s := range fallbacks {
		if !shown[s.Server] {
			s.Sessions = nil
			all = append(all, s)
			shown[s.Server] = true
		}
	}
	slices.SortStableFunc(all, func(a, b commands.Status) int { return cmp.Compare(a.Server, b.Server) })
	return control.Reply{Listing: &control.Listing{Statuses: statusesOf(all, servers)}}
}

// statusesOf keeps those of the named servers, or with none all.
func statusesOf(all []commands.Status, servers []string) (kept []commands.Status) {
	for _, s := range all {
		if len(servers) == 0 || slices.Contains(servers, s.Server) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (o *Observed) calls(limit int, withPayloads bool) control.Reply {
	calls := o.history.Latest(max(0, limit))
	for i := range calls {
		if !withPayloads {
			calls[i].Arguments, calls[i].Result = "", ""
		}
	}
	return control.Reply{Calls: calls}
}

func (o *Observed) sendLogs(ctx context.Context, x *control.Exchange) error {
	for position := int64(0); ; {
		lines, next, changed := o.logs.After(x.Servers[0], position)
		position = next
		if len(lines) > 0 {
			if err := control.Send(x.Conn, control.Reply{Lines: lines}); err != nil {
				return err
			}
		}
		if !x.Follow {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (o *Observed) restart(ctx context.Context, server string) error {
	runtimes := o.runtimesWith(server)
	errs := make([]error, len(runtimes))
	var restarts sync.WaitGroup
	for i, rt := range runtimes {
		restarts.Go(func() { _, errs[i] = rt.Restart(ctx, server) })
	}
	restarts.Wait()
	return errors.Join(errs...)
}
