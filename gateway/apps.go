package gateway

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// MCP Apps. A tool names a view, which is a ui:// resource that need not be listed. The
// client shows it as a page, and the page calls tools by their server's own names.

// apps is what the tools of a catalogue say of their pages. Its lists are sorted by server.
type apps struct {
	viewOfTool    map[string]string           // by the tool's name in the catalogue
	serversOfView map[string][]string         // by URI
	pageTools     map[string][]*commands.Tool // that a page may call, by their own name
}

type appMeta struct {
	UI struct {
		View       string   `json:"resourceUri"`
		Visibility []string `json:"visibility"`
	} `json:"ui"`
	OlderView string `json:"ui/resourceUri"`
}

func findApps(lists map[string]bridge.ToolList) *apps {
	a := &apps{viewOfTool: map[string]string{}, serversOfView: map[string][]string{}, pageTools: map[string][]*commands.Tool{}}
	for _, server := range slices.Sorted(maps.Keys(lists)) {
		a.add(server, lists[server].Tools)
	}
	return a
}

func (a *apps) add(server string, tools []commands.Tool) {
	var forPages []*commands.Tool
	hasPage := false
	for i := range tools {
		tool := &tools[i]
		meta := jsonx.Lenient[appMeta](jsonx.Field(tool.Raw, "_meta"))
		if meta.UI.Visibility == nil || slices.Contains(meta.UI.Visibility, "app") {
			forPages = append(forPages, tool)
		}
		if uri := cmp.Or(meta.UI.View, meta.OlderView); strings.HasPrefix(uri, viewScheme) {
			hasPage = true
			a.viewOfTool[tool.Name] = uri
			a.serversOfView[uri] = slices.Compact(append(a.serversOfView[uri], server))
		}
	}
	if !hasPage {
		return
	}
	for _, tool := range forPages {
		a.pageTools[tool.OriginalName] = append(a.pageTools[tool.OriginalName], tool)
	}
}

// serverOfView returns the first of r's servers whose tools name a view, or "".
func (r *request) serverOfView(uri string) string {
	servers := r.catalogue.apps().serversOfView[uri]
	if i := slices.IndexFunc(servers, r.profile.Reaches); i >= 0 {
		return servers[i]
	}
	return ""
}

// withOwnView makes a tool's definition name its view by an alias, if the view's URI leads to another server.
func (r *request) withOwnView(tool *commands.Tool, definition json.RawMessage) json.RawMessage {
	uri := r.catalogue.apps().viewOfTool[tool.Name]
	if uri == "" || definition == nil || r.serverOfView(uri) == tool.Server {
		return definition
	}
	alias := toAlias(tool.Server)
	ui := rewriteMember("resourceUri", alias)
	return rewriteMember("_meta", adapt.Members(map[string]adapt.Rewrite{"ui": ui, "ui/resourceUri": alias}))(definition)
}

// pageTool returns the catalogue's name of the tool that a page means by name, or else name.
// Nothing in a call says which page it is from, so it fails if two servers' pages could mean their own.
func (r *request) pageTool(name string) (string, error) {
	var meant []string
	for _, tool := range r.catalogue.apps().pageTools[name] {
		if r.profile.Allows(tool) {
			meant = append(meant, tool.Name)
		}
	}
	if len(meant) > 1 {
		return "", serve.InvalidParams("the tool %q could be any of %q: connect to /mcp/SERVER to use one server's own names", name, meant)
	}
	return cmp.Or(cmp.Or(meant...), name), nil
}
