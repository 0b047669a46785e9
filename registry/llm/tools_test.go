package llm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/schema"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

func define(p llm.Provider, raw string) (llm.Tool, error) {
	tools, omitted := p.Tools([]*registry.Operation{{Name: "t", Description: "Does.", InputSchema: json.RawMessage(raw)}})
	if omitted != nil {
		return llm.Tool{}, omitted[0].Reason
	}
	return tools[0], nil
}

func TestFormats(t *testing.T) {
	const named, object = `"name":"t","description":"Does."`, `{"type":"object","properties":{}}`
	for p, want := range map[llm.Provider]string{
		llm.OpenAI:          `{"type":"function","function":{` + named + `,"parameters":` + object + `}}`,
		llm.OpenAIResponses: `{` + named + `,"type":"function","parameters":` + object + `,"strict":false}`,
		llm.Anthropic:       `{` + named + `,"input_schema":` + object + `}`,
		llm.Gemini:          `{` + named + `,"parametersJsonSchema":` + object + `}`,
	} {
		tool, _ := define(p, "")
		if got, err := json.Marshal(tool); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestDeferredAndAppOnlyToolsAreLeftOut(t *testing.T) {
	tools, omitted := llm.OpenAI.Tools([]*registry.Operation{{Name: "a", Deferred: true}, {Name: "b"}, {Name: "c", AppOnly: true}})
	if len(tools) != 1 || tools[0].Name != "b" || omitted != nil {
		t.Errorf("got %v, %v", tools, omitted)
	}
}

func TestToolsPastAProvidersLimitAreOmitted(t *testing.T) {
	ops := []*registry.Operation{{Name: "deferred", Deferred: true}}
	for i := range 600 {
		ops = append(ops, &registry.Operation{Name: fmt.Sprint("t", i)})
	}
	for p, want := range map[llm.Provider]int{llm.OpenAI: 128, llm.Gemini: 512, llm.OpenAIResponses: 600, llm.Anthropic: 600} {
		tools, omitted := p.Tools(ops)
		if len(tools) != want || len(omitted) != 600-want {
			t.Errorf("provider %d: %d tools and %d omissions", p, len(tools), len(omitted))
		}
	}
}

const tree = `{"type":"object","properties":{"kids":{"type":"array","items":{"$ref":"#"}}}}`

// Each case is a root's properties, unless it starts with a brace.
var rewrites = []struct{ name, in, want string }{
	{"order and digits", `"z":{"maximum":9007199254740993},"a":{}`, `"z":{"maximum":9007199254740993},"a":{}`},
	{"no items", `"a":{"type":["array","null"]}`, `"a":{"type":["array","null"],"items":{}}`},
	{"keywords as names", `"$ref":{"default":{"$ref":"x"}},"required":true`, `"$ref":{"default":{"$ref":"x"}},"required":{}`},
	{"sibling reference", `"a/b":{"type":"string"},"c":{"$ref":"#/properties/a~1b","description":"C"}`, `"a/b":{"type":"string"},"c":{"type":"string","description":"C"}`},
	{"constrained reference", `"a":{"type":"string"},"b":{"$ref":"#/properties/a","minLength":2}`, `"a":{"type":"string"},"b":{"minLength":2,"allOf":[{"type":"string"}]}`},
	{"old tuple", `"a":{"type":"array","items":[{"type":"string"}],"additionalItems":false}`, `"a":{"type":"array","prefixItems":[{"type":"string"}],"items":{"not":{}}}`},
	{"old bounds", `"a":{"minimum":1,"exclusiveMinimum":true,"exclusiveMaximum":false,"title":null}`, `"a":{"exclusiveMinimum":1}`},
	{"old dependencies", `"a":{"dependencies":{"x":["y"],"y":true}}`, `"a":{"dependentRequired":{"x":["y"]},"dependentSchemas":{"y":{}}}`},
	{"mistyped annotations", `"a":{"examples":{"x":1},"deprecated":"use b","title":1,"description":"A"}`, `"a":{"description":"A"}`},
	{"unicode class", `"a":{"pattern":"\\p{L}"}`, `"a":{"description":"Must match \\p{L}"}`},
	{"lookahead", `"a":{"description":"A","pattern":"^(?!x)"}`, `"a":{"description":"A\n\nMust match ^(?!x)"}`},
	{"lookbehind", `"a":{"items":{"pattern":"(?<=x)y"}}`, `"a":{"items":{"description":"Must match (?<=x)y"}}`},
	{"backreference", `"a":{"pattern":"(x)\\1"}`, `"a":{"description":"Must match (x)\\1"}`},
	{"plain groups", `"a":{"pattern":"(?:x)(?<n>y)"}`, `"a":{"pattern":"(?:x)(?<n>y)"}`},
	{"lookahead on keys", `"a":{"patternProperties":{"(?!x)":{}},"additionalProperties":false}`,
		`"a":{"description":"Must fit this JSON Schema: {\"patternProperties\":{\"(?!x)\":{}},\"additionalProperties\":false}"}`},
	{"lookahead under not", `"a":{"not":{"pattern":"(?!x)"}}`, `"a":{"description":"Must not match (?!x)"}`},
	{"a description under not", `"a":{"not":{"const":"x","description":"Must match x"}}`, `"a":{"not":{"const":"x","description":"Must match x"}}`},
	{"old required", `{"properties":{"a":{"required":true}}}`, `{"properties":{"a":{}},"required":["a"],"type":"object"}`},
	{"root reference", `{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/a","definitions":{"a":{"required":["x"]},"unused":{}}}`, `{"required":["x"],"type":"object","properties":{}}`},
	{"root allOf", `{"allOf":[{"properties":{"a":{"minimum":1}},"required":["a"]},{"properties":{"a":{"maximum":2},"b":{}}}]}`, `{"properties":{"a":{"allOf":[{"minimum":1},{"maximum":2}]},"b":{}},"required":["a"],"type":"object"}`},
	{"recursion", tree, `{"type":"object","properties":{"kids":{"type":"array","items":{"$ref":"#/$defs/d0"}}},"$defs":{"d0":{"type":"object","properties":{"kids":{"type":"array","items":{"$ref":"#/$defs/d0"}}}}}}`},
}

func whole(s string) string {
	if s[0] == '{' {
		return s
	}
	return `{"type":"object","properties":{` + s + `}}`
}

func TestRewrites(t *testing.T) {
	for _, c := range rewrites {
		if tool, err := define(llm.OpenAI, whole(c.in)); err != nil || string(tool.Schema) != whole(c.want) || tool.Description != "Does." {
			t.Errorf("%s: got %s, %q, %v\nwant %s", c.name, tool.Schema, tool.Description, err, whole(c.want))
		}
	}
}

func TestARootUnionKeepsItsMeaning(t *testing.T) {
	const union = `{"oneOf":[{"$ref":"#/$defs/byID"},{"type":"null"},
		{"properties":{"by":{"const":"name"},"name":{"type":"string"}},"required":["by","name"],"additionalProperties":false}],"type":"object",
		"$defs":{"byID":{"properties":{"by":{"const":"id"},"id":{"type":"integer"}},"required":["by","id"],"additionalProperties":false}}}`
	tool, err := define(llm.Anthropic, union)
	const want = `{"type":"object","properties":{"by":{"anyOf":[{"const":"id"},{"const":"name"}]},"id":{"type":"integer"},"name":{"type":"string"}},"required":["by"]}`
	if err != nil || string(tool.Schema) != want {
		t.Fatalf("got %s, %v", tool.Schema, err)
	}
	_, note, _ := strings.Cut(tool.Description, "JSON Schema: ")
	both, err := schema.Compile(fmt.Appendf(nil, `{"allOf":[%s,%s]}`, tool.Schema, note))
	if err != nil {
		t.Fatal(err)
	}
	for value, valid := range map[string]bool{
		`{"by":"id","id":1}`: true, `{"by":"name","name":"x"}`: true,
		`{"by":"id","name":"x"}`: false, `{"by":"id","id":"x"}`: false, `{"by":"id","id":1,"name":"x"}`: false, `{}`: false,
	} {
		if err := both.Validate([]byte(value)); (err == nil) != valid {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestOmissions(t *testing.T) {
	defs := `"d40":{}`
	for i := range 40 {
		defs += fmt.Sprintf(`,"d%d":{"properties":{"a":{"$ref":"#/$defs/d%d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1)
	}
	doubling := `{"$ref":"#/$defs/d0","$defs":{` + defs + `}}`
	if _, err := define(llm.OpenAI, doubling); err != nil {
		t.Errorf("references that multiply should be kept as references: %v", err)
	}
	for _, c := range []struct {
		provider llm.Provider
		in, want string
	}{
		{llm.Gemini, tree, "recursive"},
		{llm.Gemini, doubling, "larger than"},
		{llm.OpenAI, `{"$ref":"#"}`, "recursive"},
		{llm.OpenAI, `"a":{"$ref":"other.json"}`, "not a pointer"},
		{llm.OpenAI, `"a":{"$ref":"#/$defs/gone"}`, "points at nothing"},
		{llm.OpenAI, `"a":{"$dynamicRef":"#x"}`, "$dynamicRef"},
		{llm.OpenAI, `"a":{"$id":"urn:a","items":{"$ref":"#"}}`, "more than one $id"},
		{llm.OpenAI, `"a":{"type":"text"}`, "not a valid JSON Schema"},
		{llm.OpenAI, `{"anyOf":[{"type":"string"}]}`, "does not describe an object"},
		{llm.Anthropic, `"filter[a]":{}`, `"filter[a]" does not match`},
	} {
		if _, err := define(c.provider, whole(c.in)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %q", c.in, err, c.want)
		}
	}
}

// FuzzTools checks that whatever a server lists gives a plain object or an omission.
func FuzzTools(f *testing.F) {
	for _, c := range rewrites {
		f.Add(whole(c.in))
	}
	f.Fuzz(func(t *testing.T, raw string) {
		tool, err := define(llm.OpenAI, raw)
		if err != nil {
			return
		}
		var root map[string]json.RawMessage
		if err := json.Unmarshal(tool.Schema, &root); err != nil || string(root["type"]) != `"object"` ||
			root["properties"] == nil || root["anyOf"] != nil || root["oneOf"] != nil || root["allOf"] != nil || root["$ref"] != nil {
			t.Errorf("%s became %s, %v", raw, tool.Schema, err)
		}
	})
}
