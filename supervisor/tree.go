package supervisor

import (
	"context"
	"math"

	"github.com/thejerf/suture/v4"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
)

// newTree returns the supervisor of the manager, the actors and their connections.
// It starts each again at once, however often, so that no service's failures
// delay another. Each of them waits for something new before it works again.
func newTree(log *zap.Logger) *suture.Supervisor {
	return suture.New("mcpvisor", suture.Spec{
		FailureThreshold: math.Inf(1),
		EventHook: func(event suture.Event) {
			// A connection that merely ends is routine, and its actor logs why.
			if p, ok := event.(suture.EventServicePanic); ok {
				log.Error("contained a panic", zap.String("in", p.ServiceName), zap.String("error", p.PanicMsg), zap.String("stack", p.Stacktrace))
			}
		},
	})
}

// run serves the tree until the manager ends it, and then frees what is left.
func (rt *Runtime) run() {
	_ = rt.tree.Serve(context.Background()) // the error only says that the manager has ended it

	rt.force(commands.ErrClosed)
	rt.manager.background.Wait()
	rt.meter.close()
	rt.telemetry.close()
	if rt.http == nil {
		rt.mcpClient.CloseIdleConnections()
	}
	rt.board.close()
	rt.stopLog()
	close(rt.done)
}
