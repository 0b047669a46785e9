package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var (
	someKey    = rapid.SampledFrom([]string{"a", "b", "A", "c"})
	someScalar = rapid.SampledFrom([]any{nil, true, 0, 1, 2, -1, 1.5, json.Number("1e30"), "", "a", "éé", "abcdefghi"})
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

func TestTheShortcutAcceptsOnlyWhatTheValidatorDoes(t *testing.T) {
	schemas, values, accepted := someSchema(3), rapid.SliceOfN(someValue(2), 30, 30), 0
	rapid.Check(t, func(t *rapid.T) {
		rawSchema, _ := json.Marshal(schemas.Draw(t, "schema"))
		s, err := Compile(rawSchema)
		if err != nil {
			t.Fatal(err)
		}
		quick := s.shortcut
		s.shortcut = nil
		for _, value := range values.Draw(t, "values") {
			raw, _ := json.Marshal(value)
			if doc, _ := Parse(raw); quick.accepts(doc.value) {
				accepted++
				if err := s.Validate(raw); err != nil {
					t.Fatalf("%s accepted %s: %v", rawSchema, raw, err)
				}
			}
		}
	})
	if accepted == 0 {
		t.Error("the shortcut accepted nothing")
	}
}
