package gateway_test

import (
	"net/http"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestEachClientGetsWhatItsVersionAllows(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", testserver.Script{Tools: []string{
		`{"name":"rows","inputSchema":{"type":"object"},"outputSchema":{"type":"array"},"description":null}`,
		`{"name":"uncallable","inputSchema":{"type":"string"}}`,
	}}))
	modern, old := r.dial(t, dialing{}), r.dial(t, dialing{legacy: true, version: "2025-03-26"})
	contains(t, "a modern list", modern.do("tools/list", "").String(), `{"name":"s__rows","outputSchema":{"type":"array"},"inputSchema"`)
	list := old.do("tools/list", "").String()
	contains(t, "a legacy list", list, `{"name":"s__rows","inputSchema":{"type":"object"}}`)
	lacks(t, "a legacy list", list, "uncallable")
	eventually(t, "the log tells of it", func() bool { return r.logged("was left out") && r.logged("uncallable") })

	const result = `{"resultType":"complete","content":[{"type":"resource_link","name":"n","uri":"a://b"}],"structuredContent":[1]}`
	arguments := `{"text":` + quote(result) + `}`
	equal(t, "a modern result", modern.call("s__raw", arguments).String(), result)
	equal(t, "a legacy result", old.call("s__raw", arguments).String(),
		`{"resultType":"complete","content":[{"type":"text","text":"Resource \"n\": a://b"},{"type":"text","text":"[1]"}]}`)

	equal(t, "a modern error", modern.call("s__refuse", `{"code":-32002,"text":"gone"}`).String(), "error -32602: gone")
	equal(t, "a legacy error", old.call("s__refuse", `{"code":-32002,"text":"gone"}`).String(), "error -32002: gone")
}

func TestAnOlderClientIsAskedAnOlderForm(t *testing.T) {
	c := serve(t, gateway.Config{}, scripted("s")).dial(t, dialing{legacy: true, version: "2025-06-18"}.answering())
	asking := func(form string) string {
		return `{"method":"elicitation/create","text":` + quote(`{"message":"m","requestedSchema":`+form+`}`) + `}`
	}
	contains(t, "a form that it cannot fill in", c.call("s__request", asking(`{"properties":{"a":{"type":"array"}},"required":["a"]}`)).text(), "cancel")
	c.start("tools/call", calling("s__request", asking(`{"properties":{"a":{"type":"string","oneOf":[{"const":"r","title":"Red"}]}}}`)))
	contains(t, "a choice", c.expect("elicitation/create").String(), `"enum":["r"],"enumNames":["Red"]`)
}

func TestTheServerJudgesItsArguments(t *testing.T) {
	c := serve(t, gateway.Config{}, testserver.Entry("s", testserver.Script{Tools: []string{
		`{"name":"typed","inputSchema":{"type":"object","properties":{"n":{"type":"integer"},"cursor":{"type":"string"}}}}`,
	}})).dial(t, dialing{legacy: true})
	equal(t, "a number in a string", c.call("s__typed", `{"n":"5"}`).text(), "typed")
	equal(t, "null for an optional string", c.call("s__typed", `{"cursor":null}`).text(), "typed")
}

func TestAClientGetsTheFormatThatItAccepts(t *testing.T) {
	r := serve(t, gateway.Config{}, scripted("s"))
	for _, legacy := range []bool{false, true} {
		c := r.dial(t, dialing{legacy: legacy})
		for _, test := range []struct{ accept, tool, want string }{
			{"application/json", "s__progress", "application/json"},
			{"text/event-stream", "s__echo", "text/event-stream"},
			{"", "s__echo", "application/json"},
			{"", "s__progress", "text/event-stream"},
		} {
			req := c.request(t.Context(), http.MethodPost, c.body("7", "tools/call", calling(test.tool, `{"steps":1,"ms":20,"text":"done"}`), `"progressToken":1`))
			req.Header.Set("Accept", test.accept)
			resp, err := r.http.Do(req)
			must(t, err)
			contains(t, "the reply", bodyOf(t, resp), `"text":"done"`)
			equal(t, "the type for "+test.accept, resp.Header.Get("Content-Type"), test.want)
		}
	}
}

func TestOnlyAllowedPagesMayUseTheGateway(t *testing.T) {
	const inspector = "https://inspector.example"
	r := serve(t, gateway.Config{Settings: gateway.Settings{AllowedOrigins: []string{inspector}}}, scripted("s"))
	c := r.connect(t, dialing{})
	from := func(origin, verb string) (int, http.Header) {
		req := c.request(t.Context(), verb, c.body("1", "tools/list", ""))
		req.Header.Set("Origin", origin)
		req.Header.Set("Access-Control-Request-Headers", "mcp-param-zone")
		resp, err := r.http.Do(req)
		must(t, err)
		bodyOf(t, resp)
		return resp.StatusCode, resp.Header
	}
	status, header := from(inspector, http.MethodOptions)
	equal(t, "the preflight", []any{status, header.Get("Access-Control-Allow-Headers")}, []any{http.StatusNoContent, "mcp-param-zone"})
	status, header = from(inspector, http.MethodPost)
	equal(t, "the request", []any{status, header.Get("Access-Control-Allow-Origin")}, []any{http.StatusOK, inspector})
	contains(t, "the exposed headers", header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id")
	for origin, verb := range map[string]string{"https://other.example": http.MethodPost, "http://localhost:3000": http.MethodOptions} {
		status, header = from(origin, verb)
		equal(t, origin, []any{status, header.Get("Access-Control-Allow-Origin")}, []any{http.StatusForbidden, ""})
	}
	for _, origin := range []string{"*", "localhost:6274", inspector + "/"} {
		if r.Reconfigure(gateway.Config{Settings: gateway.Settings{AllowedOrigins: []string{origin}}}) == nil {
			t.Errorf("the origin %q was taken", origin)
		}
	}
}
