package gateway

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/supervisor"
)

// startup is the time in which listings wait for the servers' first attempts.
type startup struct {
	life context.Context // the gateway's
	over chan struct{}
}

func newStartup(life context.Context) *startup { return &startup{life, make(chan struct{})} }

// run ends the start-up once every server has been tried, or after limit.
func (s *startup) run(rt *supervisor.Runtime, limit time.Duration, log *zap.Logger) {
	defer close(s.over)
	ctx, cancel := context.WithTimeout(s.life, limit)
	defer cancel()
	if errors.Is(rt.Wait(ctx), context.DeadlineExceeded) {
		log.Warn("some servers are still starting; clients are told when their tools arrive")
	}
}

// wait returns when the start-up is over. It fails if ctx or the gateway has ended.
func (s *startup) wait(ctx context.Context) error {
	select {
	case <-s.over:
		return s.life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *startup) isOver() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}
