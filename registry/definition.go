package registry

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// definition caches an operation's MCP form. A copy of the operation has the same
// pointer but may have been changed, so the cache is valid only for of.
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
				out = jsonx.AppendMember(out, m.Key, m.Value)
			}
		}
		out = jsonx.AppendMember(out, "inputSchema", o.InputSchema)
		d.raw = append(out, '}')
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
		members = append(members, jsonx.Member{Key: "title", Value: jsonx.Quote(o.Title)})
	}
	members = append(members, jsonx.Member{Key: "description", Value: jsonx.Quote(o.Description)})
	if o.OutputSchema != nil {
		members = append(members, jsonx.Member{Key: "outputSchema", Value: o.OutputSchema})
	}
	return append(members, jsonx.Member{Key: "annotations", Value: fmt.Appendf(nil, `{"readOnlyHint":%t}`, o.ReadOnly)})
}

const maxSummary = 160

// summarize returns the first sentence of a description, or else the title.
func summarize(description, title string) string {
	description = strings.TrimSpace(description)
	if description == "" {
		description = title
	}
	line, _, _ := strings.Cut(text.Cut(description, 2*maxSummary), "\n")
	sentence := strings.TrimSpace(firstSentence(line))
	return text.Line(text.Cut(sentence, maxSummary))
}

func firstSentence(line string) (sentence string) {
	for part := range strings.SplitAfterSeq(line, ". ") {
		sentence += part
		if !strings.HasSuffix(part, "e.g. ") && !strings.HasSuffix(part, "i.e. ") {
			break
		}
	}
	return sentence
}
