package logqueue

import (
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"
)

// A share of the log is a burst, such as a start-up banner or a stack trace, and then a steady rate.
const (
	shareBurst     = 200
	sharePerSecond = 20
)

// Share returns a logger for what one outsider, such as a server or a caller, can
// cause at will. It drops entries past a rate, and says a second later how many.
// Call flush at the end, to have that said at once.
func Share(log *zap.Logger) (limited *zap.Logger, flush func()) {
	if log.Level() == zapcore.InvalidLevel {
		return log, func() {}
	}
	s := &share{log: log, allowance: rate.NewLimiter(sharePerSecond, shareBurst)}
	return log.WithOptions(zap.WrapCore(func(next zapcore.Core) zapcore.Core { return &sharedCore{next, s} })), s.report
}

type share struct {
	log       *zap.Logger
	allowance *rate.Limiter

	mu       sync.Mutex
	dropped  int64
	reporter *time.Timer // runs while dropped is above 0
}

func (s *share) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped++
	if s.dropped == 1 {
		s.reporter = time.AfterFunc(time.Second, s.report)
	}
}

func (s *share) report() {
	s.mu.Lock()
	dropped := s.dropped
	s.dropped = 0
	if dropped > 0 {
		s.reporter.Stop()
	}
	s.mu.Unlock()
	if dropped > 0 {
		s.log.Warn("log entries were dropped, because they came too fast", zap.Int64("dropped", dropped))
	}
}

type sharedCore struct {
	zapcore.Core
	share *share
}

func (c *sharedCore) With(fields []zapcore.Field) zapcore.Core {
	return &sharedCore{c.Core.With(fields), c.share}
}

func (c *sharedCore) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(e.Level) {
		return checked
	}
	if !c.share.allowance.Allow() {
		c.share.drop()
		return checked
	}
	return c.Core.Check(e, checked)
}
