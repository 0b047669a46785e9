package commands

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// maxRefs bounds the references and unions that are followed for one field, which may form a cycle.
const maxRefs = 64

// Field is one property of an object's schema. Its text comes from a server.
type Field struct {
	Name        string `json:"name"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	// Format is a hint for a string, such as "email" or "date".
	Format   string `json:"format,omitempty"`
	Required bool   `json:"required,omitempty"`
	// Types are the JSON types that it allows. None means any.
	Types []string `json:"types,omitempty"`
	// Default, Minimum and Maximum are JSON, or nil.
	Default json.RawMessage `json:"default,omitempty"`
	Minimum json.RawMessage `json:"minimum,omitempty"`
	Maximum json.RawMessage `json:"maximum,omitempty"`
	// Choices, if there are any, are its only values.
	Choices []Choice `json:"choices,omitempty"`
	// Items describes the elements of an array, and may be nil.
	Items *Field `json:"items,omitempty"`
	// Schema is the property's own.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// Choice is one value of an enumeration.
type Choice struct {
	Value json.RawMessage `json:"value"`
	Label string          `json:"label"`
}

// schemaNode is a schema. A keyword of the wrong type counts as absent.
type schemaNode map[string]json.RawMessage

// Fields returns the fields of the question's form. A visit and a plain yes or no have none.
func (q Question) Fields() []Field { return FieldsOf(q.Schema) }

// FieldsOf returns the properties of an object's schema, such as a tool's input, in their written order.
func FieldsOf(schema json.RawMessage) []Field {
	schema = bytes.Clone(schema) // the fields share its memory, and the caller may change them
	root := jsonx.Lenient[schemaNode](schema)
	required := map[string]bool{}
	for _, name := range jsonx.Lenient[[]string](root["required"]) {
		required[name] = true
	}
	properties := distinctMembers(root["properties"])
	fields := make([]Field, len(properties))
	r := fieldReader{root: root, sections: map[string]schemaNode{}}
	for i, p := range properties {
		fields[i] = Field{Name: p.Key, Required: required[p.Key], Schema: p.Value}
		r.steps = 0
		r.read(&fields[i], p.Value)
	}
	return fields
}

// distinctMembers gives a repeated key its first place and its last value, which is the one that is validated.
func distinctMembers(object json.RawMessage) (distinct []jsonx.Member) {
	members, _ := jsonx.Members(object)
	places := make(map[string]int, len(members))
	for _, m := range members {
		if place, repeated := places[m.Key]; repeated {
			distinct[place] = m
			continue
		}
		places[m.Key] = len(distinct)
		distinct = append(distinct, m)
	}
	return distinct
}

type fieldReader struct {
	root schemaNode
	// sections holds the members of root that references have led into, such as $defs, so that each is parsed once.
	sections map[string]schemaNode
	steps    int // for the present field
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// target returns the schema that a reference such as "#/$defs/name" points at, or nil.
func (r *fieldReader) target(ref string) json.RawMessage {
	if unescaped, err := url.PathUnescape(ref); err == nil {
		ref = unescaped
	}
	path := strings.Split(ref, "/")
	if len(path) != 3 || path[0] != "#" {
		return nil
	}
	section, isParsed := r.sections[path[1]]
	if !isParsed {
		section = jsonx.Lenient[schemaNode](r.root[path[1]])
		r.sections[path[1]] = section
	}
	return section[pointerEscapes.Replace(path[2])]
}

// read adds what a schema says to f, following its references and the branches of its unions.
func (r *fieldReader) read(f *Field, schema json.RawMessage) {
	n := jsonx.Lenient[schemaNode](schema)
	f.Title = cmp.Or(f.Title, jsonx.Lenient[string](n["title"]))
	f.Description = cmp.Or(f.Description, jsonx.Lenient[string](n["description"]))
	f.Format = cmp.Or(f.Format, jsonx.Lenient[string](n["format"]))
	for key, into := range map[string]*json.RawMessage{"default": &f.Default, "minimum": &f.Minimum, "maximum": &f.Maximum} {
		if *into == nil && !jsonx.IsNull(n[key]) {
			*into = n[key]
		}
	}
	for _, kind := range append(jsonx.Lenient[[]string](n["type"]), jsonx.Lenient[string](n["type"])) {
		if kind != "" && !f.Is(kind) {
			f.Types = append(f.Types, kind)
		}
	}
	labels := jsonx.Lenient[[]string](n["enumNames"])
	for i, value := range jsonx.Lenient[[]json.RawMessage](n["enum"]) {
		f.Choices = append(f.Choices, Choice{value, jsonx.Text(value)})
		if i < len(labels) {
			f.Choices[len(f.Choices)-1].Label = labels[i]
		}
	}
	for _, union := range []string{"anyOf", "oneOf", "allOf"} {
		for _, branch := range jsonx.Lenient[[]json.RawMessage](n[union]) {
			if b := jsonx.Lenient[schemaNode](branch); b["const"] != nil {
				f.Choices = append(f.Choices, Choice{b["const"], cmp.Or(jsonx.Lenient[string](b["title"]), jsonx.Text(b["const"]))})
			} else {
				r.follow(f, branch)
			}
		}
	}
	if target := r.target(jsonx.Lenient[string](n["$ref"])); target != nil {
		r.follow(f, target)
	}
	if n["items"] != nil && f.Items == nil {
		f.Items = &Field{Name: f.Name}
		r.follow(f.Items, n["items"])
	}
}

func (r *fieldReader) follow(f *Field, schema json.RawMessage) {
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
		parts = append(parts, jsonx.Text(f.Minimum)+" to "+jsonx.Text(f.Maximum))
	case f.Minimum != nil:
		parts = append(parts, "at least "+jsonx.Text(f.Minimum))
	case f.Maximum != nil:
		parts = append(parts, "at most "+jsonx.Text(f.Maximum))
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
			values[i] = jsonx.Text(c.Value)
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
