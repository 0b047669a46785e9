package zapslog_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/zapslog"
)

func TestEntriesKeepTheirLevelsAndFields(t *testing.T) {
	var written strings.Builder
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	host := slog.New(slog.NewJSONHandler(&written, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
	log := zapslog.New(host.WithGroup("mcp")).With(zap.String("server", "a"))
	log.Info("below the level")
	log.Warn("w", zap.Int("n", 1), zap.Strings("added", []string{"b"}), zap.ByteString("data", []byte("c")), zap.Error(nil))
	log.DPanic("e", zap.Error(errors.New("why")))
	zapslog.New(nil).Error("to nowhere")

	const want = `{"level":"WARN","msg":"w","mcp":{"server":"a","n":1,"added":["b"],"data":"c"}}
{"level":"ERROR","msg":"e","mcp":{"server":"a","error":"why"}}
`
	if written.String() != want {
		t.Errorf("the log is:\n%s", &written)
	}
}
