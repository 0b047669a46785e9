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
	Apps  bool
	Roots bool
	// Tasks says that the client has the extension, and LegacyTasks that it has the capability of 2025-11-25.
	Tasks, LegacyTasks bool
	// Raw is the whole object. A modern request's shares that request's memory.
	Raw json.RawMessage
}

// readCapabilities takes what is no object to declare nothing.
func readCapabilities(raw json.RawMessage) Capabilities {
	if !jsonx.IsObject(raw) {
		raw = json.RawMessage("{}")
	}
	c := Capabilities{Raw: raw}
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
			c.Tasks = jsonx.IsObject(jsonx.Field(value, wire.TasksExtension))
		case "tasks":
			c.LegacyTasks = jsonx.IsObject(value)
		case "roots":
			c.Roots = jsonx.IsObject(value)
		}
	})
	return c
}

// AnswersAny reports whether the client can answer some request of a server's.
func (c Capabilities) AnswersAny() bool { return c.forms || c.urls || c.sampling }

// CanAnswer reports whether the client can answer this request of a server's. It is its own judge of a method that we do not know.
func (c Capabilities) CanAnswer(method string, params json.RawMessage) bool {
	switch {
	case method == wire.Sample:
		return c.sampling
	case method != wire.Elicit:
		return true
	case jsonx.Lenient[wire.Question](params).IsVisit():
		return c.urls
	}
	return c.forms
}
