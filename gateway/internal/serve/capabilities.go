package serve

import (
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// AppsExtension is the id of the extension MCP Apps.
const AppsExtension = "io.modelcontextprotocol/ui"

// Capabilities are what a client says that it can do.
type Capabilities struct {
	forms, urls, sampling bool
	// Apps says that the client knows MCP Apps, and so keeps a page's tools from its model.
	Apps bool
	// ForServers holds the capabilities that servers are told of. The others, such
	// as tasks, would need methods that the gateway does not pass on.
	ForServers json.RawMessage
}

// readCapabilities keeps none of raw's memory. What is no object declares nothing.
func readCapabilities(raw json.RawMessage) Capabilities {
	c := Capabilities{ForServers: []byte("{")}
	var in objectReader
	in.members(raw, func(key, value []byte) {
		switch string(key) {
		case "elicitation":
			// An object that names no mode means forms.
			c.urls = jsonx.IsObject(jsonx.Field(value, "url"))
			c.forms = jsonx.IsObject(jsonx.Field(value, "form")) || (jsonx.IsObject(value) && !c.urls)
		case "sampling":
			c.sampling = jsonx.IsObject(value)
		case "extensions":
			c.Apps = jsonx.IsObject(jsonx.Field(value, AppsExtension))
			return
		case "roots":
		default:
			return
		}
		c.tellServers(key, value)
	})
	c.ForServers = append(c.ForServers, '}')
	return c
}

func (c *Capabilities) tellServers(key, value []byte) {
	b := c.ForServers
	if len(b) > len("{") {
		b = append(b, ',')
	}
	b = jsonx.AppendString(b, string(key))
	b = append(b, ':')
	c.ForServers = append(b, value...)
}

// AnswersAny reports whether the client can answer some request of a server's.
func (c Capabilities) AnswersAny() bool { return c.forms || c.urls || c.sampling }

// CanAnswer reports whether the client can answer this request of a server's.
func (c Capabilities) CanAnswer(method string, params json.RawMessage) bool {
	switch {
	case method != wire.Elicit:
		return c.sampling
	case jsonx.Lenient[wire.Question](params).IsVisit():
		return c.urls
	}
	return c.forms
}
