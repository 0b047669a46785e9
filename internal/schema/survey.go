package schema

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// spareSteps is allowed on top of a few visits of each value by each subschema.
	spareSteps = 100_000
	// maxHops bounds a chain of subschemas that apply to the same value.
	maxHops = 100
)

var errTooComplex = errors.New("too complex to check: the schema's references loop or multiply")

// stepsFor bounds a walk of the schema over doc.
func (s *Schema) stepsFor(doc Document) int64 { return spareSteps + 4*int64(doc.nodes)*int64(s.size) }

// survey walks all that validation could walk. Unions and references can make
// that exponential, and the validator cannot be interrupted; this walk can.
func (s *Schema) survey(doc Document, keys bool) error {
	w := surveyor{steps: s.stepsFor(doc), twins: s.twins}
	if keys {
		w.spellings = map[place]string{}
	}
	w.visit(s.compiled, doc.value, 0)
	for at, name := range w.spellings {
		if name != at.key {
			return fmt.Errorf("the key %q must be spelled %q", at.key, name)
		}
	}
	return w.err
}

// place is one key of one object in a document.
type place struct {
	object uintptr
	key    string
}

func placeOf(object map[string]any, key string) place {
	return place{reflect.ValueOf(object).Pointer(), key}
}

type surveyor struct {
	steps int64
	twins map[string]bool
	// spellings holds the declared names of keys that may be misspelt. It is nil
	// if keys are not checked. A key stands if any schema of its object declares it.
	spellings map[place]string
	err       error
}

func (w *surveyor) visit(s *jsonschema.Schema, value any, hops int) {
	if s == nil || w.err != nil {
		return
	}
	if w.steps--; w.steps < 0 || hops > maxHops {
		w.err = errTooComplex
		return
	}
	inPlace(s, func(sub *jsonschema.Schema) { w.visit(sub, value, hops+1) })
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			w.checkCase(s, value, key)
			w.member(s, key, member)
		}
	case []any:
		prefix, rest := items(s)
		for i, item := range value {
			if i < len(prefix) {
				w.visit(prefix[i], item, 0)
			} else {
				w.visit(rest, item, 0)
			}
			w.visit(s.Contains, item, 0)
			w.visit(s.UnevaluatedItems, item, 0)
		}
	}
}

func (w *surveyor) member(s *jsonschema.Schema, key string, value any) {
	if property := s.Properties[key]; property != nil {
		w.visit(property, value, 0)
	} else {
		w.visit(asSchema(s.AdditionalProperties), value, 0)
		w.visit(s.UnevaluatedProperties, value, 0)
	}
	for re, sub := range s.PatternProperties {
		if re.MatchString(key) {
			w.visit(sub, value, 0)
		}
	}
	w.visit(s.PropertyNames, nil, 0)
}

func (w *surveyor) checkCase(s *jsonschema.Schema, object map[string]any, key string) {
	switch {
	case w.spellings == nil:
	case s.Properties[key] == nil:
		for name := range s.Properties {
			if strings.EqualFold(name, key) && w.spellings[placeOf(object, key)] == "" {
				w.spellings[placeOf(object, key)] = name
			}
		}
	case w.twins[key]:
		w.spellings[placeOf(object, key)] = key
	}
}

// inPlace calls f with the subschemas that apply to the same value as s. f must accept nil.
func inPlace(s *jsonschema.Schema, f func(*jsonschema.Schema)) {
	for _, list := range [...][]*jsonschema.Schema{{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf} {
		for _, sub := range list {
			if sub != nil {
				f(sub)
			}
		}
	}
	if s.DynamicRef != nil {
		f(s.DynamicRef.Ref)
	}
	for _, sub := range s.DependentSchemas {
		f(sub)
	}
	for _, sub := range s.Dependencies {
		f(asSchema(sub))
	}
}

// items returns the schemas of an array's first items and of the rest, in any draft.
func items(s *jsonschema.Schema) (prefix []*jsonschema.Schema, rest *jsonschema.Schema) {
	switch old := s.Items.(type) {
	case *jsonschema.Schema:
		return nil, old
	case []*jsonschema.Schema:
		return old, asSchema(s.AdditionalItems)
	default:
		return s.PrefixItems, s.Items2020
	}
}

func asSchema(v any) *jsonschema.Schema {
	s, _ := v.(*jsonschema.Schema)
	return s
}

// reachable returns root and each schema that it uses, once.
func reachable(root *jsonschema.Schema) []*jsonschema.Schema {
	all, seen := []*jsonschema.Schema{}, map[*jsonschema.Schema]bool{nil: true}
	add := func(s *jsonschema.Schema) {
		if !seen[s] {
			seen[s] = true
			all = append(all, s)
		}
	}
	add(root)
	for i := 0; i < len(all); i++ {
		s := all[i]
		inPlace(s, add)
		prefix, rest := items(s)
		for _, sub := range slices.Concat(
			prefix, slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
			[]*jsonschema.Schema{rest, s.Contains, s.UnevaluatedItems, asSchema(s.AdditionalProperties), s.UnevaluatedProperties, s.PropertyNames},
		) {
			add(sub)
		}
	}
	return all
}
