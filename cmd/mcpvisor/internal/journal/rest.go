package journal

import (
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// WithoutServers returns a logger that leaves out what [Logs] keeps: all that is about one server.
func WithoutServers(log *zap.Logger) *zap.Logger { return zap.New(restCore{log.Core()}) }

type restCore struct{ zapcore.Core }

func namesServer(field zapcore.Field) bool { return field.Key == "server" }

func (c restCore) With(fields []zapcore.Field) zapcore.Core {
	if slices.ContainsFunc(fields, namesServer) {
		return zapcore.NewNopCore()
	}
	return restCore{c.Core.With(fields)}
}

func (c restCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c restCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if !slices.ContainsFunc(fields, namesServer) {
		c.Core.Check(entry, nil).Write(fields...)
	}
	return nil
}
