//go:build interop && unix

package interop_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"reflect"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestWarmCache(t *testing.T) {
	w, cache := newWorld(t), t.TempDir()

	// No server starts until the gate opens, so what is listed before is the cache's.
	spawn := func(gate <-chan struct{}) host {
		network := &http.Transport{DialContext: func(ctx context.Context, kind, address string) (net.Conn, error) {
			<-gate
			return new(net.Dialer).DialContext(ctx, kind, address)
		}}
		t.Cleanup(network.CloseIdleConnections)
		env := func(name string) (string, bool) {
			if name == "TZ" { // every child inherits it, and the config does not read it
				<-gate
			}
			return os.LookupEnv(name)
		}
		return w.spawn(t, supervisor.MCP().WithCache(cache).WithEnv(env).WithHTTPClient(&http.Client{Transport: network}))
	}
	open := make(chan struct{})
	close(open)
	cold := spawn(open)
	tools, prompts, instructions := cold.Tools(), cold.Prompts(), cold.Instructions()
	check(t, cold.Close())

	gate := make(chan struct{})
	warm := spawn(gate)
	wantEqual(t, toolNames(warm.Tools()), toolNames(tools))
	if !reflect.DeepEqual(warm.Tools(), tools) || !reflect.DeepEqual(warm.Prompts(), prompts) {
		t.Error("the cached definitions differ from the servers' own")
	}
	wantEqual(t, warm.Instructions(), instructions)

	var calls []pending
	for _, s := range servers {
		wantEqual(t, warm.status(s.name).State, commands.Starting)
		calls = append(calls, warm.begin(t, s.name+"__"+s.probe, s.args))
	}
	close(gate)
	for i, s := range servers {
		wantText(t, calls[i].text(t), s.want)
		wantEqual(t, warm.status(s.name).Protocol, s.protocol)
	}
	wantEqual(t, toolNames(warm.Tools()), toolNames(tools))
}
