// Package params turns what a person types into JSON, as a schema directs. The
// command line's arguments and the fields of a form both go through it.
package params

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// maxRefs bounds the references and unions that are followed for one field, which may form a cycle.
const maxRefs = 64

// Field is one property of an object's schema. Its text comes from a server.
type Field struct {
	Name, Title, Description, Format string
	Required                         bool
	// Types are the JSON types that it allows. None means any.
	Types []string
	// Default, Minimum and Maximum are JSON, or nil.
	Default, Minimum, Maximum json.RawMessage
	// Choices, if there are any, are its only values.
	Choices []Choice
	// Items describes the elements of an array, and may be nil.
	Items *Field
	// Schema is the property's own.
	Schema json.RawMessage
}

// Choice is one value of an enumeration.
type Choice struct {
	Value json.RawMessage
	Label string
}

// node is a schema. A keyword of the wrong type counts as absent.
type node map[string]json.RawMessage

func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

// Fields returns the properties of an object's schema, in their written order.
func Fields(schema json.RawMessage) []Field {
	root := decode[node](schema)
	required := decode[[]string](root["required"])
	members, _ := jsonx.Members(root["properties"])
	fields := make([]Field, len(members))
	for i, m := range members {
		fields[i] = Field{Name: m.Key, Required: slices.Contains(required, m.Key), Schema: m.Value}
		r := reader{root: root}
		r.read(&fields[i], m.Value)
	}
	return fields
}

type reader struct {
	root  node
	steps int
}

// read adds what a schema says to f, following its references and the branches of its unions.
func (r *reader) read(f *Field, schema json.RawMessage) {
	n := decode[node](schema)
	f.Title = cmp.Or(f.Title, decode[string](n["title"]))
	f.Description = cmp.Or(f.Description, decode[string](n["description"]))
	f.Format = cmp.Or(f.Format, decode[string](n["format"]))
	for key, into := range map[string]*json.RawMessage{"default": &f.Default, "minimum": &f.Minimum, "maximum": &f.Maximum} {
		if *into == nil && !jsonx.IsNull(n[key]) {
			*into = n[key]
		}
	}
	for _, kind := range append(decode[[]string](n["type"]), decode[string](n["type"])) {
		if kind != "" && !f.Is(kind) {
			f.Types = append(f.Types, kind)
		}
	}
	labels := decode[[]string](n["enumNames"])
	for i, value := range decode[[]json.RawMessage](n["enum"]) {
		f.Choices = append(f.Choices, Choice{value, Text(value)})
		if i < len(labels) {
			f.Choices[len(f.Choices)-1].Label = labels[i]
		}
	}
	for _, union := range []string{"anyOf", "oneOf", "allOf"} {
		for _, branch := range decode[[]json.RawMessage](n[union]) {
			if b := decode[node](branch); b["const"] != nil {
				f.Choices = append(f.Choices, Choice{b["const"], cmp.Or(decode[string](b["title"]), Text(b["const"]))})
			} else {
				r.follow(f, branch)
			}
		}
	}
	if path := strings.Split(decode[string](n["$ref"]), "/"); len(path) == 3 && path[0] == "#" {
		r.follow(f, decode[node](r.root[path[1]])[path[2]])
	}
	if n["items"] != nil && f.Items == nil {
		f.Items = &Field{Name: f.Name}
		r.follow(f.Items, n["items"])
	}
}

func (r *reader) follow(f *Field, schema json.RawMessage) {
	r.steps++
	if r.steps <= maxRefs {
		r.read(f, schema)
	}
}

// Is reports whether the field names kind among its types.
func (f Field) Is(kind string) bool { return slices.Contains(f.Types, kind) }

// Summary says what the field takes, such as "integer, 1 to 10, default 3".
func (f Field) Summary() string {
	parts := []string{f.kind()}
	switch {
	case f.Minimum != nil && f.Maximum != nil:
		parts = append(parts, Text(f.Minimum)+" to "+Text(f.Maximum))
	case f.Minimum != nil:
		parts = append(parts, "at least "+Text(f.Minimum))
	case f.Maximum != nil:
		parts = append(parts, "at most "+Text(f.Maximum))
	}
	if f.Required {
		parts = append(parts, "required")
	}
	if f.Default != nil {
		parts = append(parts, "default "+string(f.Default))
	}
	return strings.Join(parts, ", ")
}

func (f Field) kind() string {
	if len(f.Choices) > 0 {
		values := make([]string, len(f.Choices))
		for i, c := range f.Choices {
			values[i] = Text(c.Value)
		}
		return strings.Join(values, " | ")
	}
	kinds := slices.Clone(f.Types)
	if i := slices.Index(kinds, "array"); i >= 0 && f.Items != nil {
		kinds[i] = "array of " + f.Items.kind()
	}
	if i := slices.Index(kinds, "string"); i >= 0 {
		kinds[i] = cmp.Or(f.Format, "string")
	}
	return cmp.Or(strings.Join(kinds, " or "), "any value")
}

// Text returns a JSON value as a person would type it: a string without its quotes.
func Text(value json.RawMessage) string {
	if len(value) > 0 && value[0] == '"' {
		return decode[string](value)
	}
	return string(value)
}

// TakesNothing reports whether a schema lists its properties, and they are none.
func TakesNothing(schema json.RawMessage) bool {
	n := decode[node](schema)
	return n["properties"] != nil && len(decode[node](n["properties"])) == 0 && !allowsOtherKeys(n)
}
