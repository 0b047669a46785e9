package supervisor

import (
	"runtime"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/pace"
)

// startsPerCore is enough for a usual config to start all at once, and for no core to be idle.
const startsPerCore = 4

func newPacer() *pace.Pacer {
	return pace.New(startsPerCore*runtime.GOMAXPROCS(0), pace.System{Busy: proc.Busy, Starved: proc.Starved})
}

// launchInTurn waits for a turn to start a process, and then connects and lists.
// left is the time allowed for that, counted from the turn and not from the wait for it.
func (at *attempt) launchInTurn(left time.Duration) (client.Listing, error) {
	start, err := at.actor.rt.pacer.Begin(at.ctx)
	if err != nil {
		return client.Listing{}, err
	}
	defer start.End()
	ctx, cancel := start.Limit(at.ctx, left, at.tooSlow())
	defer cancel()
	opts := at.options(ctx)
	opts.Launched = func(process *proc.Process) {
		start.Launched(process.PID())
		at.meterProcess(process)
	}
	return at.dialAndList(ctx, at.server, opts)
}
