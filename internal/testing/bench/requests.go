//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// benchGatewayRequests is [benchGateways] for legacy HTTP clients that send much, and get a small result.
// supergateway is left out, since it refuses a request of 1 MiB.
func benchGatewayRequests() {
	t := table{name: "Gateway requests", head: "the client sends | mcpvisor | proxy with JSON replies | CPU lead"}
	measure := func(row string, agent agentScript) {
		if !t.wants(row) {
			return
		}
		server := canned{bytes: 150}
		r := race(gatewayCallers, 3**turn, ownGateway(server, agent), proxyGateway("json", "json", server, agent))
		lead := fmt.Sprintf("%.2fx", r.over("json", "mcpvisor", cpu))
		t.row(row, duration(r.median("mcpvisor", cpu)), duration(r.median("json", cpu)), lead)
	}
	for _, bytes := range []int{16 << 10, 1 << 20} {
		measure(size(bytes)+" of text", agentScript{plainAgent.clientInfo, `{"text":` + quoted(sourceText(bytes)) + `}`})
		measure(size(bytes)+" of records", agentScript{plainAgent.clientInfo, `{"rows":` + recordList(bytes) + `}`})
	}
	icon := "data:image/png;base64," + strings.Repeat("QUJD", 16<<10)
	withIcon := `{"name":"bench","version":"1","icons":[{"src":"` + icon + `"}]}`
	measure("an icon of 64 KiB in its handshake", agentScript{withIcon, plainAgent.arguments})
}

// recordList returns a JSON array of small objects that has about so many bytes.
func recordList(bytes int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var records []string
	for total := 0; total < bytes; {
		record := fmt.Sprintf(`{"id":%d,"name":"Part %x","price":%.2f,"tags":["new","boxed"],"inStock":%t}`,
			len(records), random.Uint32(), 100*random.Float64(), random.IntN(2) == 0)
		records = append(records, record)
		total += len(record) + len(",")
	}
	return "[" + strings.Join(records, ",") + "]"
}
