package gateway_test

import (
	"fmt"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
)

func TestAPreviewHasWhatTheCallerIsServed(t *testing.T) {
	rt := inMemory(t, "a", "b")
	for _, profile := range []gateway.Profile{
		everything,
		{Servers: words("b")},
		{Servers: words("a b"), Tools: words("a__write b__p*"), ToolsDeny: words("*panic")},
	} {
		cfg := guarded(profile)
		preview, err := cfg.Preview(t.Context(), rt, gateway.Caller{Token: "alice"})
		must(t, err)
		var tools, prompts, resources, templates []string
		for _, server := range preview.Servers {
			for _, tool := range server.Tools {
				tools = append(tools, tool.Name)
			}
			for _, prompt := range server.Prompts {
				prompts = append(prompts, prompt.Name)
			}
			resources, templates = append(resources, server.Resources...), append(templates, server.Templates...)
		}
		c := serveRuntime(t, cfg, rt).dial(t, dialing{token: aliceToken})
		equal(t, "the tools", tools, c.tools())
		equal(t, "the prompts", prompts, c.names("prompts/list", "prompts", "name"))
		equal(t, "the resources", resources, c.names("resources/list", "resources", "uri"))
		equal(t, "the templates", templates, c.names("resources/templates/list", "resourceTemplates", "uriTemplate"))
	}
}

func TestProfileOfGoesByTheFirstRuleThatFits(t *testing.T) {
	cfg := guarded(everything, everything)
	cfg.Auth.Issuer, cfg.Auth.Resource = "https://id.test", "https://mcp.test/mcp"
	cfg.Authorization.Callers = []gateway.Rule{
		{Claim: "realm.roles", Value: "admin", Profile: "alice"}, {Subject: "*", Profile: "bob"}, {Token: "alice", Profile: "alice"},
	}
	for _, test := range []struct {
		who  gateway.Caller
		want string
	}{
		{gateway.Caller{Subject: "x", Claims: map[string][]string{"realm.roles": {"user", "admin"}}}, `"alice" <nil>`},
		{gateway.Caller{Subject: "x"}, `"bob" <nil>`},
		{gateway.Caller{Token: "alice"}, `"alice" <nil>`},
		{gateway.Caller{Token: "bob"}, `"" <nil>`},
		{gateway.Caller{}, `"" <nil>`},
		{gateway.Caller{Token: "eve"}, `no token named "eve"`},
		{gateway.Caller{Token: "alice", Claims: map[string][]string{"a": nil}}, "only a JWT has claims"},
	} {
		name, _, err := cfg.ProfileOf(test.who)
		contains(t, fmt.Sprint(test.who), fmt.Sprintf("%q %v", name, err), test.want)
	}
}
