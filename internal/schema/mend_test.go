package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMend(t *testing.T) {
	const integer = `{"type":"integer"}`
	// Each schema is that of the property "a". Without want, nothing may change.
	for _, c := range []struct{ name, schema, value, want string }{
		{"number", integer, `"9007199254740993"`, `9007199254740993`},
		{"boolean", `{"type":"boolean"}`, `"false"`, `false`},
		{"enum of numbers", `{"enum":[1,2]}`, `"2"`, `2`},
		{"array as text", `{"type":"array","items":` + integer + `}`, `"[1, \"2\"]"`, `[1,2]`},
		{"tuple", `{"prefixItems":[{"type":"string"}],"items":` + integer + `}`, `["1","2"]`, `["1",2]`},
		{"map", `{"additionalProperties":` + integer + `}`, `{"z":"1","y":2}`, `{"z":1,"y":2}`},
		{"optional object", `{"anyOf":[{"$ref":"#/$defs/point"},{"type":"null"}]}`, `{"x":"1","y":null}`, `{"x":1}`},
		{"default", `{"properties":{"n":{"default":9007199254740993},"m":{"default":1}},"required":["n"]}`, `{}`, `{"n":9007199254740993}`},
		{"default for null", `{"properties":{"n":{"type":"string","default":"x"}},"required":["n"]}`, `{"n":null}`, `{"n":"x"}`},
		{"default behind a reference", `{"properties":{"n":{"$ref":"#/$defs/size"}},"required":["n"]}`, `{}`, `{"n":3}`},

		{"leading zeros", integer, `"007"`, ""},
		{"unit", integer, `"5 kg"`, ""},
		{"empty", integer, `""`, ""},
		{"number for boolean", `{"type":"boolean"}`, `"1"`, ""},
		{"number for string", `{"type":"string"}`, `1.1`, ""},
		{"item for array", `{"type":"array"}`, `"5"`, ""},
		{"the word null", `{"type":["integer","null"]}`, `"null"`, ""},
		{"repeated key in text", `{"type":"object"}`, `"{\"k\":1,\"k\":2}"`, ""},
		{"string may be meant", `{"anyOf":[` + integer + `,{"enum":["all"]}]}`, `"5"`, ""},
		{"two branches", `{"anyOf":[{"$ref":"#/$defs/point"},{"required":["z"]}]}`, `{"x":"1"}`, ""},
		{"null is allowed", `{"type":["integer","null"]}`, `null`, ""},
		{"null in a map", `{"additionalProperties":` + integer + `}`, `{"k":null}`, ""},
		{"null in a list", `{"items":` + integer + `}`, `[null]`, ""},
		{"null is required", `{"properties":{"n":` + integer + `},"required":["n"]}`, `{"n":null}`, ""},
		{"defaults differ", `{"allOf":[{"properties":{"n":{"default":1}}},{"properties":{"n":{"default":2}}}],"required":["n"]}`, `{}`, ""},
		{"references loop", `{"properties":{"n":{"$ref":"#/properties/a/properties/n"}},"required":["n"]}`, `{}`, ""},
		{"defaults multiply", `{"items":{"properties":{"n":{"default":"` + strings.Repeat("x", 1<<16) + `"}},"required":["n"]}}`, "[{}" + strings.Repeat(",{}", 99) + "]", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := mustCompile(t, `{"properties":{"a":`+c.schema+`},"$defs":{"size":{"default":3},
				"point":{"type":"object","properties":{"x":`+integer+`,"y":`+integer+`}}}}`)
			doc, err := Parse(fmt.Appendf(nil, `{"a":%s}`, c.value))
			if err != nil {
				t.Fatal(err)
			}
			got, changed := s.Mend(doc)
			if changed != (c.want != "") || changed && string(got.Canonical) != `{"a":`+c.want+`}` {
				t.Errorf("got %.200s, want %s", got.Canonical, c.want)
			}
		})
	}
}

var (
	someKey    = rapid.SampledFrom([]string{"a", "b", "A", "c"})
	someScalar = rapid.SampledFrom([]any{nil, true, 0, 1, 2, -1, 1.5, json.Number("1e30"), "", "1", "true", "[1]", "a", "éé", "abcdefghi"})
	someType   = rapid.SampledFrom([]string{"object", "array", "string", "number", "integer", "boolean", "null"})
)

func someValue(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return someScalar
	}
	inner := someValue(depth - 1)
	return rapid.OneOf(someScalar, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(someKey, inner, 0, 3).AsAny())
}

func someSchema(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return rapid.Bool().AsAny()
	}
	inner, small := someSchema(depth-1), rapid.IntRange(0, 3).AsAny()
	keywords := map[string]*rapid.Generator[any]{
		"type":     rapid.OneOf(someType.AsAny(), rapid.SliceOfNDistinct(someType, 1, 3, rapid.ID).AsAny()),
		"enum":     rapid.SliceOfN(someValue(1), 0, 3).AsAny(),
		"required": rapid.SliceOfNDistinct(someKey, 0, 2, rapid.ID).AsAny(),
		"anyOf":    rapid.SliceOfN(inner, 1, 2).AsAny(), "properties": rapid.MapOfN(someKey, inner, 0, 3).AsAny(),
		"oneOf": rapid.SliceOfN(inner, 1, 2).AsAny(), "default": someScalar,
		"items": inner, "additionalProperties": inner, "not": inner,
		"minimum": small, "maximum": rapid.SampledFrom([]any{1, 0.5}), "minLength": small, "maxLength": small, "minItems": small, "maxItems": small,
	}
	names := rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(keywords))), 0, 3)
	return rapid.Custom(func(t *rapid.T) any {
		schema := map[string]any{}
		for _, name := range names.Draw(t, "keywords") {
			schema[name] = keywords[name].Draw(t, name)
		}
		return schema
	})
}

func TestMendLeavesValidValuesAlone(t *testing.T) {
	schemas, values := someSchema(3), rapid.SliceOfN(someValue(2), 30, 30)
	rapid.Check(t, func(t *rapid.T) {
		rawSchema, _ := json.Marshal(schemas.Draw(t, "schema"))
		s, err := Compile(rawSchema)
		if err != nil {
			t.Fatal(err)
		}
		for _, value := range values.Draw(t, "values") {
			raw, _ := json.Marshal(value)
			doc, _ := Parse(raw)
			if mended, changed := s.Mend(doc); changed && s.Validate(raw) == nil {
				t.Fatalf("under %s, the valid %s became %s", rawSchema, raw, mended.Canonical)
			}
		}
	})
}
