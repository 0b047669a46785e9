package adapt

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const same = "="

// kinds has each function for a version. In cases, ' stands for ".
var kinds = map[string]func([]byte, string) []byte{
	"tool": Tool, "result": ToolResult, "messages": Messages, "form": Form,
	"prompt":   func(b []byte, _ string) []byte { return Prompt(b) },
	"resource": func(b []byte, _ string) []byte { return Resource(b) },
}

var cases = []struct{ kind, version, in, want string }{
	{"tool", wire.LastLegacy, `{ 'x': 1e999, 'inputSchema': { 'type': 'object' }, 'outputSchema': {'type':'object'} }`, same},
	{"tool", wire.LastLegacy, `{'title':null,'annotations':{'readOnlyHint':'yes'}}`, `{'annotations':{},'inputSchema':{'type':'object'}}`},
	{"tool", wire.LastLegacy, `{'inputSchema':{'type':['object','null'],'required':null,'properties':{'a':true,'b':false}}}`,
		`{'inputSchema':{'properties':{'a':{},'b':{'not':{}}},'type':'object'}}`},
	{"tool", wire.Modern, `{'inputSchema':{'type':'object','properties':{'a':true}},'outputSchema':{'type':'array'}}`, same},
	{"tool", wire.LastLegacy, `{'inputSchema':{},'outputSchema':{'type':'object','$ref':'#/nowhere'}}`, `{'inputSchema':{'type':'object'}}`},
	{"tool", wire.Modern, `{'inputSchema':{'type':'array'}}`, ``},
	{"prompt", "", `{'arguments':[{'name':'a','required':null},{}],'icons':[{'src':'s','sizes':'48x48'}]}`, `{'arguments':[{'name':'a'}],'icons':[{'src':'s'}]}`},
	{"resource", "", `{'uri':'a://b','size':'1','annotations':{'priority':2,'lastModified':'2025-01-01T00:00:00','audience':['user','x']}}`,
		`{'uri':'a://b','annotations':{'audience':['user']},'name':'a://b'}`},
	{"result", wire.Modern, `{'structuredContent':1}`, same},
	{"result", wire.LastLegacy, `{'structuredContent':{'structuredContent':1}}`, same},
	{"result", wire.LastLegacy, `{'content':[{'text':'[1, 2]'}],'structuredContent':[1,2]}`, `{'content':[{'text':'[1, 2]'}]}`},
	{"result", wire.LastLegacy, `{'content':[],'structuredContent':false}`, `{'content':[{'type':'text','text':'false'}]}`},
	{"result", "2025-03-26", `{'content':[{'type':'audio'}]}`, same},
	{"messages", wire.First, `{'messages':[{'content':{'type':'audio','mimeType':'audio/wav'}},3]}`,
		`{'messages':[{'content':{'type':'text','text':'[Audio (audio/wav) was left out: protocol 2024-11-05 has none.]'}},3]}`},
	{"form", wire.LastLegacy, `{'requestedSchema':{'properties':{'a':{'type':'array'}}}}`, same},
	{"form", "2025-06-18", `{'requestedSchema':{'properties':{'a':{'type':'array'}}}}`, `{'requestedSchema':{'properties':{}}}`},
}

func doubled(s string) string { return strings.ReplaceAll(s, "'", `"`) }

func TestWhatEachVersionGets(t *testing.T) {
	for _, c := range cases {
		if c.want == same {
			c.want = c.in
		}
		if got := kinds[c.kind]([]byte(doubled(c.in)), c.version); string(got) != doubled(c.want) {
			t.Errorf("%s %s for %s:\n got %s\nwant %s", c.kind, c.in, c.version, got, c.want)
		}
	}
}

func TestASoundResultCostsNoAllocation(t *testing.T) {
	result := []byte(`{"content":[{"type":"text","text":"{}"}],"structuredContent":{}}`)
	if n := testing.AllocsPerRun(10, func() { ToolResult(result, wire.First) }); n > 0 {
		t.Errorf("it cost %v", n)
	}
}

func TestAModernClientIsToldWhereToGo(t *testing.T) {
	data := []byte(`{"elicitations":[{"message":"Log in","url":"https://a.example"}]}`)
	got := Error(wire.Error{Code: wire.CodeVisitRequired, Message: "first", Data: data}, wire.Modern)
	if got.Code != wire.CodeInternalError || got.Message != "first\nLog in https://a.example" {
		t.Errorf("got %+v", got)
	}
}

func FuzzJSONStaysJSON(f *testing.F) {
	for _, c := range cases {
		f.Add(doubled(c.in))
	}
	f.Fuzz(func(t *testing.T, in string) {
		if !json.Valid([]byte(in)) || in[0] != '{' {
			return
		}
		for kind, fit := range kinds {
			if got := fit([]byte(in), wire.First); got != nil && !json.Valid(got) {
				t.Errorf("%s gives %s", kind, got)
			}
		}
	})
}
