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
