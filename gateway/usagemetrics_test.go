package gateway_test

import (
	"regexp"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestTheMetricsHaveWhatEachInstanceUses(t *testing.T) {
	rt, err := supervisor.MCP().WithServers(testserver.Entry("s", testserver.Script{})).Spawn(t.Context())
	must(t, err)
	t.Cleanup(func() { rt.Close() })
	r := serveRuntime(t, gateway.Config{}, rt)
	_, public := r.get(t, "/metrics")
	contains(t, "the public metrics", public, "\nmcpvisor_server_processes 1\n")
	lacks(t, "the public metrics", public, `server="s"`)

	_, metrics := r.admin(t).get(t, "/metrics")
	for name, value := range map[string]string{"memory_bytes": `[1-9]`, "cpu_seconds_total": `\d`, "processes": `1\n`} {
		if !regexp.MustCompile(`\nmcpvisor_server_` + name + `\{instance_number="1",server="s"\} ` + value).MatchString(metrics) {
			t.Errorf("the metrics lack the instance's %s", name)
		}
	}
}
