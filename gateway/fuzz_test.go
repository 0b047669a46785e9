package gateway_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
)

// FuzzMessages sends anything in the place of a client's message, in both eras and on both transports.
func FuzzMessages(f *testing.F) {
	cfg := gateway.Config{Authorization: &gateway.Authorization{
		Profiles: map[string]gateway.Profile{"p": {Servers: words("s"), Tools: words("s__echo")}},
		Callers:  []gateway.Rule{{Local: true, Profile: "p"}},
	}}
	r := serveRuntime(f, cfg, inMemory(f, "s"))
	mux, clients := gateway.NewMux(r.Server), []*client{r.dial(f, dialing{}), r.dial(f, dialing{legacy: true}), r.dial(f, dialing{legacy: true, version: "2025-03-26"})}
	for _, c := range clients {
		for _, seed := range [][2]string{
			{"tools/call", calling("s__echo", `{"text":"a"}`)},
			{"tools/call", calling("s__echo", "") + `,"name":"s__write"`},
			{"tools/call", calling("s__write", "") + `,"n\u0061me":"s__echo","requestState":"mcpvisor1.","inputResponses":[]`},
			{"tools/call", calling("call_tool", `{"name":"s__write"}`)},
			{"prompts/get", calling("s__greet", `{"name":1}`)},
			{"resources/read", `"uri":7`},
			{"resources/subscribe", `"uri":"test://note"`},
			{"completion/complete", `"ref":{}`},
			{"logging/setLevel", `"level":"debug"`},
			{"initialize", `"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}`},
		} {
			f.Add(c.body(`"a"`, seed[0], seed[1]))
		}
	}
	f.Add("[" + clients[2].body("1", "tools/call", calling("s__write", "")) + ",[],1]")
	f.Add(`{"jsonrpc":"2.0","id":1e999,"result":{}}`)
	f.Add(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":[]}}`)

	f.Fuzz(func(t *testing.T, message string) {
		var out bytes.Buffer
		must(t, r.ServeStdio(t.Context(), strings.NewReader(clients[0].body("0", "tools/list", "")+"\n"+message), &out))
		for line := range bytes.Lines(out.Bytes()) {
			equal(t, "this is JSON: "+string(line), json.Valid(line), true)
		}
		for _, c := range clients {
			req := c.request(t.Context(), http.MethodPost, message)
			req.RemoteAddr = "127.0.0.1:1"
			if w := httptest.NewRecorder(); !strings.Contains(message, "listen") {
				mux.ServeHTTP(w, req)
				equal(t, "the server failed", w.Code >= http.StatusInternalServerError, false)
			}
		}
		equal(t, "something panicked", r.logged("panic"), false)
		for _, call := range r.audit.calls() {
			equal(t, "a denied tool ran: "+call, strings.HasSuffix(call, " ok") && call != "local s s__echo ok", false)
		}
		r.log.TakeAll()
		r.audit.data.Reset()
	})
}
