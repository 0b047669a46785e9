package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

var errNotServed = errors.New("--server names another server")

// startOnly keeps b from starting any server but the named one. b must have its files already.
// The others stay in the runtime, disabled, since profiles may name them.
func (a *app) startOnly(b *supervisor.Builder, name string) error {
	servers, err := a.read(presetInput)
	if err != nil {
		return misuse(err)
	}
	i := slices.IndexFunc(servers, func(s config.Server) bool { return s.Name == name })
	if i < 0 {
		return misuse(fmt.Errorf("the config has no server %q", name), `List its servers with "mcpvisor status".`)
	}
	if err := a.runnable(servers[i]); err != nil {
		return err
	}
	for _, other := range slices.Delete(servers, i, i+1) {
		other.Disabled, other.Required = true, false
		b.WithServers(other)
	}
	b.OnPrepare(func(_ context.Context, s config.Server) (config.Server, error) {
		if s.Name != name { // a reload has brought it
			return s, errNotServed
		}
		return s, nil
	})
	return nil
}
