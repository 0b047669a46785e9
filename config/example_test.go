package config_test

import (
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/config"
)

func ExampleLoader_Load() {
	base := []byte(`{"mcpServers": {
		"files":  {"command": "npx -y @modelcontextprotocol/server-filesystem ."},
		"issues": {"url": "https://mcp.example.com/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}},
	}}`)
	overrides := []byte(`{"mcpServers": {"files": {"callTimeout": "90s"}}}`)

	loader := config.Loader{Env: func(string) (string, bool) { return "", false }}
	servers, err := loader.Load(base, overrides)
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range servers {
		fmt.Println(s, s.WithDefaults().Timeouts.Call, s.Validate())
	}
	// Output:
	// "files" (stdio) 1m30s <nil>
	// "issues" (http) 5m0s "headers.Authorization" needs the variable TOKEN, which is not set
}

func ExampleParse() {
	servers, err := config.Parse([]byte(`
[mcp_servers.docs]
url = "https://mcp.example.com/sse"
tool_timeout_sec = 120
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(servers[0], servers[0].Timeouts.Call)
	// Output: "docs" (sse) 2m0s
}
