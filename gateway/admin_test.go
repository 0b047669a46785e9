package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// admin returns a rig whose plain requests go to r's admin address.
func (r *rig) admin(t *testing.T) *rig {
	listener, err := gateway.ListenAdmin(":0")
	must(t, err)
	contains(t, "the admin address", listener.Addr().String(), "127.0.0.1:")
	web := gateway.NewAdminServer(r.Server)
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() { web.Close() })
	return &rig{http: r.http, url: "http://" + listener.Addr().String()}
}

func TestTheAdminAddressHasMetricsByServerAndTool(t *testing.T) {
	r := serveRuntime(t, guarded(gateway.Profile{Servers: words("s"), Tools: words("s__echo s__fail")}), inMemory(t, "s"))
	admin := r.admin(t)
	c := r.dial(t, dialing{token: aliceToken})
	for _, tool := range words("s__echo s__echo s__fail s__write s__invented invented") {
		c.call(tool, "")
	}
	c.do("resources/read", `"uri":"`+testserver.NoteURI+`"`)
	_, metrics := admin.get(t, "/metrics")
	for _, line := range []string{
		`mcpvisor_tool_calls_total{outcome="ok",server="s",tool="s__echo"} 2`,
		`mcpvisor_tool_calls_total{outcome="tool_error",server="s",tool="s__fail"} 1`,
		`mcpvisor_tool_calls_total{outcome="denied",server="s",tool="s__write"} 1`,
		`mcpvisor_tool_calls_total{outcome="unknown_tool",server="",tool="(other)"} 2`,
		`mcpvisor_tool_call_duration_seconds_count{server="s",tool="s__echo"} 2`,
		`mcpvisor_resource_reads_total{outcome="ok",server="s"} 1`,
		`mcpvisor_server_state{server="s",state="connected"} 1`,
		`mcpvisor_server_restarts_total{server="s"} 0`,
		`mcpvisor_gateway_tool_call_duration_seconds_count{outcome="ok"} 2`,
	} {
		contains(t, "the metrics", metrics, "\n"+line+"\n")
	}
	lacks(t, "the metrics", metrics, "invented")
	lacks(t, "the metrics", metrics, "alice")

	for path, want := range map[string][2]int{"/healthz": {200, 200}, "/metrics": {404, 200}, "/mcp": {401, 404}} {
		public, _ := r.get(t, path)
		own, _ := admin.get(t, path)
		equal(t, path+" at the two addresses", [2]int{public, own}, want)
	}
	r.Close()
	_, readiness := admin.get(t, "/readyz")
	equal(t, "the readiness", readiness, "stopping\n")
}

func TestTheAdminAddressRefusesAReboundName(t *testing.T) {
	admin := serveRuntime(t, guarded(everything), inMemory(t, "s")).admin(t)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, admin.url+"/metrics", nil)
	must(t, err)
	req.Host = "other.test"
	resp, err := admin.http.Do(req)
	must(t, err)
	contains(t, "the answer", bodyOf(t, resp), "must be loopback")
}

func TestAServersToolsGetOnlySoManySeries(t *testing.T) {
	var tools []string
	for i := range 205 {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d","inputSchema":{"type":"object"}}`, i))
	}
	r := serve(t, gateway.Config{}, testserver.Entry("s", testserver.Script{Tools: tools}), scripted("quiet"))
	admin, c := r.admin(t), r.dial(t, dialing{})
	for i := range tools {
		c.call(fmt.Sprint("s__t", i), "")
	}
	c.call("quiet__echo", "")
	_, metrics := admin.get(t, "/metrics")
	equal(t, "the series", strings.Count(metrics, `mcpvisor_tool_call_duration_seconds_count{server="s"`), 201)
	contains(t, "the metrics", metrics, `mcpvisor_tool_call_duration_seconds_count{server="s",tool="(other)"} 5`)
	contains(t, "the metrics", metrics, `tool="quiet__echo"`)
}

func TestTheCountOfRestartsOutlastsTheServer(t *testing.T) {
	r := serve(t, gateway.Config{}, scripted("s"))
	r.dial(t, dialing{}).call("s__crash", "")
	r.awaitMetric(t, "mcpvisor_server_restarts 1")
	_, err := r.rt.Remove(t.Context(), "s")
	must(t, err)
	r.awaitMetric(t, "# TYPE mcpvisor_server_restarts_total counter\nmcpvisor_server_restarts_total 1")
	r.admin(t).awaitMetric(t, `mcpvisor_server_restarts_total{server="s"} 1`)
}
