package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/folders"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// builder starts a chain with the user's cache and tokens and the global flags, and no servers.
func (a *app) builder() *supervisor.Builder {
	b := supervisor.MCP().WithOAuthHandler(oauth.Browser(a.activity))
	if dir := ownPath(os.UserCacheDir, ""); dir != "" {
		b.WithCache(dir)
	}
	if dir := ownPath(os.UserConfigDir, folders.Tokens); dir != "" {
		b.WithTokenStore(oauth.NewFileStore(dir), "")
	}
	if len(a.roots) > 0 {
		b.WithRoots(a.roots...)
	}
	if a.showSecrets {
		b.ShowSecrets()
	}
	if a.verbose {
		format := zap.NewDevelopmentEncoderConfig()
		format.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly + ".000")
		b.WithLogger(zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.AddSync(a.activity), zap.DebugLevel)))
	}
	return b
}

// freshness says where a command takes servers' listings from.
type freshness int

const (
	live       freshness = iota // every server is started
	cached                      // only servers with no fresh cache entry are started
	cachedOnly                  // no server is started
)

// spawn returns a runtime at once, while its servers start. A failing server is
// for the command to report, so none is required.
func (a *app) spawn(ctx context.Context, servers []config.Server, from freshness) (*supervisor.Runtime, error) {
	if from == cached && ownPath(os.UserCacheDir, "") == "" {
		from = live // with no cache to fill, a lazy server would never be listed
	}
	b := a.builder().WithStartWait(0).PartOf(a.wholeConfig)
	for _, s := range servers {
		s.Required, s.Lazy = false, from != live
		b.WithServers(s)
	}
	if from == cachedOnly {
		b.CacheOnly()
	}
	rt, err := b.Spawn(ctx)
	if err != nil {
		return nil, misuse(err)
	}
	return rt, nil
}

// wholeConfig reads all entries again, also those that the command does not start.
func (a *app) wholeConfig() ([]config.Server, error) {
	files, err := a.files()
	if err != nil {
		return nil, err
	}
	for _, path := range files {
		if isPipe(path) {
			return nil, fmt.Errorf("%s cannot be read a second time", path)
		}
	}
	return a.read(presetInput)
}

// runAlone calls use once each server has finished its first attempt, and then stops them.
func (a *app) runAlone(ctx context.Context, servers []config.Server, from freshness, use func(*supervisor.Runtime) error) error {
	rt, err := a.spawn(ctx, servers, from)
	if err != nil {
		return err
	}
	defer a.close(rt)
	stop := a.activity.show(func() string { return describeStarting(rt.Statuses()) })
	err = rt.Wait(ctx)
	stop()
	if err != nil {
		return err
	}
	return use(rt)
}

func (a *app) close(rt *supervisor.Runtime) {
	defer a.activity.show(func() string { return "stopping servers" })()
	_ = rt.Close()
}

// describeStarting names the servers that are still starting, and if there is only one, the last line of its stderr.
func describeStarting(all []commands.Status) string {
	slow := keep(all, func(s commands.Status) bool { return s.State == commands.Starting })
	line := "starting " + strings.Join(collect(slow, func(s commands.Status) string { return s.Server }), ", ")
	if len(slow) < len(all) {
		line += fmt.Sprintf(" (%d of %d done)", len(all)-len(slow), len(all))
	}
	if len(slow) == 1 && len(slow[0].Stderr) > 0 {
		line += ": " + slow[0].Stderr[len(slow[0].Stderr)-1]
	}
	return line
}

func isDown(s commands.Status) bool {
	return s.State != commands.Connected && s.State != commands.Idle && s.State != commands.Disabled
}

// reportTrouble follows a listing with the servers that could not add to it.
func (a *app) reportTrouble(rt backend) (err error) {
	for _, s := range keep(rt.Statuses(), isDown) {
		a.activity.pause(func() {
			a.complain(fmt.Errorf("server %q: %s", s.Server, causeOf(s)), append(quoteStderr(s), a.remedies(s)...))
		})
		err = failed(nil)
	}
	return err
}

// runnable refuses a server that config keeps from starting.
func (a *app) runnable(s config.Server) error {
	if s.Disabled {
		return misuse(fmt.Errorf("server %q is disabled", s.Name), "Enable it in "+s.Source+".")
	}
	if err := s.Validate(); err != nil {
		return misuse(fmt.Errorf("server %q: %w", s.Name, err), "Mend its entry in "+s.Source+".")
	}
	return nil
}
