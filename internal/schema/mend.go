package schema

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/go-faster/jx"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Mend returns doc without those slips that have only one meaning, and reports
// whether there were any. It is for a document that [Schema.Check] has refused:
//
//   - a required property that is missing or null gets its default;
//   - an optional property that is null, and may not be, is dropped;
//   - a string, where none may be, becomes the number, boolean, array or object
//     that it spells in JSON.
//
// Only a value that the schema surely refuses is changed. Where several branches
// of a union could apply to a value, none of them is used to mend it.
func (s *Schema) Mend(doc Document) (Document, bool) {
	m := mender{steps: s.stepsFor(doc), maxSize: len(doc.Canonical) + maxGrowth}
	if err := m.value(jx.DecodeBytes(doc.Canonical), rules{s.compiled}); err != nil || !m.changed || m.steps < 0 {
		return doc, false
	}
	mended, err := Parse(m.out.Bytes())
	if err != nil {
		return doc, false
	}
	return mended, true
}

// rules are schemas that all apply to one value.
type rules []*jsonschema.Schema

// mender copies a document to out, and mends it on the way.
type mender struct {
	out     jx.Encoder
	changed bool
	// steps and maxSize bound the work on references, and what defaults may add.
	steps   int64
	maxSize int
}

func (m *mender) value(d *jx.Decoder, given rules) error {
	kind := d.Next()
	sure, possible := m.narrow(given, kind, 0)
	switch {
	case kind == jx.Object && len(sure) > 0:
		return m.object(d, sure)
	case kind == jx.Array && len(sure) > 0:
		return m.array(d, sure)
	case kind == jx.String && !possible:
		return m.unquote(d, given)
	}
	raw, err := d.Raw()
	m.out.Raw(raw)
	return err
}

// unquote replaces a string with the value that it spells, if that can fit.
func (m *mender) unquote(d *jx.Decoder, given rules) error {
	text, err := d.Str()
	if err != nil {
		return err
	}
	// The word "null" could be meant as a word, so it is not read as a value.
	if spelled, err := Parse([]byte(text)); err == nil && spelled.value != nil {
		inner := jx.DecodeBytes(spelled.Canonical)
		if m.admits(given, inner.Next()) {
			m.changed = true
			return m.value(inner, given)
		}
	}
	m.out.Str(text)
	return nil
}

func (m *mender) array(d *jx.Decoder, sure rules) error {
	m.out.ArrStart()
	defer m.out.ArrEnd()
	index := 0
	return d.Arr(func(d *jx.Decoder) error {
		item := sure.item(index)
		index++
		return m.value(d, item)
	})
}

func (m *mender) object(d *jx.Decoder, sure rules) error {
	m.out.ObjStart()
	defer m.out.ObjEnd()
	written := map[string]bool{}
	err := d.Obj(func(d *jx.Decoder, key string) error {
		member := sure.member(key)
		if d.Next() == jx.Null && !m.admits(member, jx.Null) && m.canOmit(sure, key) {
			m.changed = true
			return d.Skip()
		}
		written[key] = true
		m.out.FieldStart(key)
		return m.value(d, member)
	})
	if err != nil {
		return err
	}
	return m.addDefaults(sure, written)
}

// canOmit reports whether a declared property is optional or has a default.
// Under a free key, as in a map, null may ask for the key's removal.
func (m *mender) canOmit(sure rules, key string) bool {
	declared := slices.ContainsFunc(sure, func(s *jsonschema.Schema) bool { return s.Properties[key] != nil })
	required := slices.ContainsFunc(sure, func(s *jsonschema.Schema) bool { return slices.Contains(s.Required, key) })
	return declared && (!required || m.defaultOf(sure.member(key)) != nil)
}

func (m *mender) addDefaults(sure rules, written map[string]bool) error {
	for _, s := range sure {
		for _, key := range s.Required {
			if m.steps--; m.steps < 0 || len(m.out.Bytes()) > m.maxSize {
				return errTooComplex
			}
			if written[key] {
				continue
			}
			if value := m.defaultOf(sure.member(key)); value != nil {
				written[key], m.changed = true, true
				m.out.FieldStart(key)
				m.out.Raw(value)
			}
		}
	}
	return nil
}

// defaultOf returns the default that the schemas agree on, or nil.
func (m *mender) defaultOf(given rules) json.RawMessage {
	var found *any
	for queue := slices.Clone(given); len(queue) > 0; queue = queue[1:] {
		if m.steps--; m.steps < 0 {
			return nil
		}
		switch s := queue[0]; {
		case s.Default == nil:
			queue = append(queue, conjuncts(s)...)
		case found != nil && !reflect.DeepEqual(*found, *s.Default):
			return nil
		default:
			found = s.Default
		}
	}
	if found == nil {
		return nil
	}
	raw, _ := json.Marshal(*found) // what was parsed always encodes
	return raw
}

func (m *mender) admits(given rules, kind jx.Type) bool {
	_, possible := m.narrow(given, kind, 0)
	return possible
}

// narrow returns all the schemas that surely apply to a value of this kind. It
// reports false only if no such value can fit.
func (m *mender) narrow(given rules, kind jx.Type, hops int) (sure rules, possible bool) {
	for _, s := range given {
		if m.steps--; m.steps < 0 || hops > maxHops {
			return nil, true
		}
		if refusesKind(s, kind) {
			return nil, false
		}
		implied, possible := m.narrow(conjuncts(s), kind, hops+1)
		if !possible {
			return nil, false
		}
		sure = append(append(sure, s), implied...)
		for _, union := range []rules{s.AnyOf, s.OneOf} {
			chosen, possible := m.choose(union, kind, hops+1)
			if !possible {
				return nil, false
			}
			sure = append(sure, chosen...)
		}
	}
	return sure, true
}

// choose is narrow for a union, whose branch is sure if no other takes the kind.
func (m *mender) choose(union rules, kind jx.Type, hops int) (sure rules, possible bool) {
	for _, branch := range union {
		implied, fits := m.narrow(rules{branch}, kind, hops)
		if fits && possible {
			return nil, true
		}
		if fits {
			sure, possible = implied, true
		}
	}
	return sure, possible || len(union) == 0
}

// conjuncts returns the schemas that a value must fit to fit s.
func conjuncts(s *jsonschema.Schema) rules {
	if s.Ref == nil {
		return s.AllOf
	}
	return append(rules{s.Ref}, s.AllOf...)
}

// refusesKind reports whether the keywords of s itself rule out every value of a kind.
func refusesKind(s *jsonschema.Schema, kind jx.Type) bool {
	named := func(name string) bool { return kindsByName[name] == kind }
	ofKind := func(value any) bool { return kindOf(value) == kind }
	return s.Bool != nil && !*s.Bool ||
		s.Types != nil && !slices.ContainsFunc(s.Types.ToStrings(), named) ||
		s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, ofKind) ||
		s.Const != nil && !ofKind(*s.Const)
}

var kindsByName = map[string]jx.Type{
	"null": jx.Null, "boolean": jx.Bool, "integer": jx.Number, "number": jx.Number,
	"string": jx.String, "array": jx.Array, "object": jx.Object,
}

func kindOf(value any) jx.Type {
	switch value.(type) {
	case bool:
		return jx.Bool
	case json.Number:
		return jx.Number
	case string:
		return jx.String
	case []any:
		return jx.Array
	case map[string]any:
		return jx.Object
	default:
		return jx.Null
	}
}

// member returns the rules for one key of an object.
func (r rules) member(key string) (member rules) {
	for _, s := range r {
		before := len(member)
		if property := s.Properties[key]; property != nil {
			member = append(member, property)
		}
		for pattern, sub := range s.PatternProperties {
			if pattern.MatchString(key) {
				member = append(member, sub)
			}
		}
		if rest := asSchema(s.AdditionalProperties); rest != nil && len(member) == before {
			member = append(member, rest)
		}
	}
	return member
}

// item returns the rules for one item of an array.
func (r rules) item(index int) (item rules) {
	for _, s := range r {
		if prefix, rest := items(s); index < len(prefix) {
			item = append(item, prefix[index])
		} else if rest != nil {
			item = append(item, rest)
		}
	}
	return item
}
