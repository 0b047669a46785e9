package gateway_test

import (
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestClientsGetAnEntrysDescriptionButNotItsExamples(t *testing.T) {
	const paint = `{"name":"paint","description":"Original.","inputSchema":{"type":"object"}}`
	server := testserver.Entry("s", testserver.Script{Tools: []string{paint}})
	server.ToolDescriptions = map[string]string{"paint": "Varnish."}
	server.ToolExamples = map[string][]string{"paint": {"my fence"}}
	deferred := scripted("later") // so that the gateway offers search_tools
	deferred.Deferred = true
	r := serve(t, gateway.Config{}, server, deferred)
	c := r.dial(t, dialing{})

	for what, shown := range map[string]string{
		"the list":              c.do("tools/list", "").String(),
		"the server's own list": r.dialAt(t, "s", dialing{}).do("tools/list", "").String(),
		"the search":            c.call("search_tools", `{"query":"fence"}`).text(),
		"the inspection":        c.call("inspect_tool", `{"name":"s__paint"}`).text(),
	} {
		contains(t, what, shown, "Varnish.")
		lacks(t, what, shown, "Original.")
		lacks(t, what, shown, "fence")
	}
}
