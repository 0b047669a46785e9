package registry

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaFor derives the schema of what encoding/json makes of t.
func schemaFor(t reflect.Type) (json.RawMessage, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	own := encodings{
		reflect.TypeFor[json.Number](): {Type: "number"},
		reflect.TypeFor[time.Time]():   {Type: "string"},
		reflect.TypeFor[[]byte]():      {Types: []string{"null", "string"}, ContentEncoding: "base64"},
	}
	own.find(t)
	derived, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: own})
	if err != nil {
		return nil, err
	}
	correctNulls(derived)
	return json.Marshal(derived)
}

// encodings holds the schemas of types that are not encoded as their kind
// suggests, and nil for the other types that have been seen.
type encodings map[reflect.Type]*jsonschema.Schema

func (e encodings) find(t reflect.Type) {
	if _, seen := e[t]; seen {
		return
	}
	e[t] = nil
	asJSON := implements[json.Marshaler](t) || implements[json.Unmarshaler](t)
	kind := t.Kind()
	switch {
	case !asJSON && (implements[encoding.TextMarshaler](t) || implements[encoding.TextUnmarshaler](t)):
		e[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported):
		// Its own JSON methods, if any, mostly add defaults or checks to these fields.
		for field := range t.Fields() {
			if !field.Anonymous || !asJSON {
				e.find(field.Type)
			}
		}
	case asJSON:
		e[t] = &jsonschema.Schema{}
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		e.find(t.Elem())
	}
}

func implements[Methods any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Methods]())
}

// correctNulls lets the maps inside a type be null, which is how nil ones encode,
// and lets a pointer to any value be more than null.
func correctNulls(s *jsonschema.Schema) {
	for _, inner := range append(slices.Collect(maps.Values(s.Properties)), s.Items, s.AdditionalProperties) {
		if inner == nil {
			continue
		}
		isStruct := inner.AdditionalProperties != nil && inner.AdditionalProperties.Not != nil
		if inner.Type == "object" && !isStruct {
			inner.Type, inner.Types = "", []string{"null", "object"}
		} else if slices.Equal(inner.Types, []string{"null"}) {
			inner.Types = nil
		}
		correctNulls(inner)
	}
}
