package registry

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// definition is the lazily made MCP form of the operation at one address.
type definition struct {
	of   *Operation
	once sync.Once
	raw  json.RawMessage
}

// Definition returns the operation as an MCP tool. For a server's tool that is
// all that the server listed, under the operation's name. It must not be changed.
func (o *Operation) Definition() json.RawMessage {
	d := o.defined
	if d == nil || d.of != o {
		return o.withDefaults().shared().Definition()
	}
	d.once.Do(func() {
		out := jsonx.AppendString([]byte(`{"name":`), o.Name)
		for _, m := range o.members() {
			if m.Key != "name" && m.Key != "inputSchema" {
				out = append(append(jsonx.AppendString(append(out, ','), m.Key), ':'), m.Value...)
			}
		}
		d.raw = append(append(append(out, `,"inputSchema":`...), o.InputSchema...), '}')
	})
	return d.raw
}

func (o *Operation) members() (members []jsonx.Member) {
	if o.Tool != nil {
		if listed, err := jsonx.Members(o.Tool.Raw); err == nil {
			return listed
		}
	}
	if o.Title != "" {
		members = append(members, jsonx.Member{Key: "title", Value: jsonx.AppendString(nil, o.Title)})
	}
	members = append(members, jsonx.Member{Key: "description", Value: jsonx.AppendString(nil, o.Description)})
	if o.OutputSchema != nil {
		members = append(members, jsonx.Member{Key: "outputSchema", Value: o.OutputSchema})
	}
	return append(members, jsonx.Member{Key: "annotations", Value: fmt.Appendf(nil, `{"readOnlyHint":%t}`, o.ReadOnly)})
}

const maxSummary = 160

// summarize returns the first sentence of a description, or else the title.
func summarize(description, title string) string {
	if description = strings.TrimSpace(description); description == "" {
		description = title
	}
	first, _, _ := strings.Cut(text.Cut(description, 2*maxSummary), "\n")
	for at := 0; ; {
		i := strings.Index(first[at:], ". ")
		if i < 0 {
			break
		}
		if at += i + 1; !strings.HasSuffix(first[:at], "e.g.") && !strings.HasSuffix(first[:at], "i.e.") {
			first = first[:at]
			break
		}
	}
	return text.Line(text.Cut(strings.TrimSpace(first), maxSummary))
}
