package schema

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// shortcut accepts the usual values of the usual schemas without the validator,
// which takes every number through big.Rat and copies every string. It never
// rejects: whatever it is not sure of is left to the validator. A nil shortcut
// is sure of nothing.
type shortcut struct {
	types []string
	enum  []any // of scalars

	min, max           int64
	bounded            bool
	minChars, maxChars int64
	minItems, maxItems int64

	anyOf      []*shortcut
	items      *shortcut
	properties map[string]*shortcut
	additional *shortcut
	required   []string
	// folded holds every property name in the whole schema, by its form without case.
	folded map[string]string
}

var annotations = []string{"$schema", "$defs", "definitions", "$comment", "title", "description", "default", "examples", "format", "deprecated"}

// anything accepts every value, and stands in for absent keywords.
var anything = new(shortcut)

// newShortcut takes a schema that has compiled.
func newShortcut(schema any, folded map[string]string) *shortcut {
	keywords, ok := schema.(map[string]any)
	if schema == true {
		return anything
	} else if !ok {
		return nil
	}
	s := &shortcut{
		min: math.MinInt64, max: math.MaxInt64, maxChars: math.MaxInt64, maxItems: math.MaxInt64,
		items: anything, additional: anything, folded: folded,
	}
	limits := map[string]*int64{
		"minimum": &s.min, "maximum": &s.max, "minLength": &s.minChars, "maxLength": &s.maxChars, "minItems": &s.minItems, "maxItems": &s.maxItems,
	}
	for keyword, value := range keywords {
		list, _ := value.([]any)
		switch keyword {
		case "type":
			s.types = texts(append(slices.Clone(list), value))
		case "required":
			s.required = texts(list)
		case "enum":
			s.enum = append([]any{}, list...)
		case "items":
			s.items = newShortcut(value, folded)
		case "additionalProperties":
			s.additional = newShortcut(value, folded)
		case "anyOf":
			for _, branch := range list {
				s.anyOf = append(s.anyOf, newShortcut(branch, folded))
			}
		case "properties":
			members, _ := value.(map[string]any)
			s.properties = make(map[string]*shortcut, len(members))
			for name, property := range members {
				s.properties[name] = newShortcut(property, folded)
			}
		default:
			number, _ := value.(json.Number)
			if n, err := number.Int64(); err == nil && limits[keyword] != nil {
				*limits[keyword], s.bounded = n, s.bounded || keyword == "minimum" || keyword == "maximum"
			} else if !slices.Contains(annotations, keyword) {
				return nil
			}
		}
	}
	return s
}

func texts(values []any) (texts []string) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func (s *shortcut) accepts(value any) bool {
	if s == nil || s == anything {
		return s != nil
	}
	if s.anyOf != nil && !slices.ContainsFunc(s.anyOf, func(branch *shortcut) bool { return branch.accepts(value) }) {
		return false
	}
	var fits bool
	switch value := value.(type) {
	case map[string]any:
		return s.is("object") && s.enum == nil && s.acceptsMembers(value)
	case []any:
		return s.is("array") && s.enum == nil && s.minItems <= int64(len(value)) && int64(len(value)) <= s.maxItems &&
			!slices.ContainsFunc(value, func(item any) bool { return !s.items.accepts(item) })
	case string:
		fits = s.is("string") && s.acceptsLength(value)
	case json.Number:
		if fits = s.is("number") && !s.bounded; !fits {
			n, err := value.Int64()
			fits = err == nil && (s.is("integer") || s.is("number")) && s.min <= n && n <= s.max
		}
	case bool:
		fits = s.is("boolean")
	case nil:
		fits = s.is("null")
	}
	return fits && (s.enum == nil || slices.Contains(s.enum, value))
}

func (s *shortcut) is(kind string) bool { return s.types == nil || slices.Contains(s.types, kind) }

func (s *shortcut) acceptsLength(text string) bool {
	if size := int64(len(text)); s.minChars <= size/utf8.UTFMax && size <= s.maxChars {
		return true
	}
	chars := int64(utf8.RuneCountInString(text))
	return s.minChars <= chars && chars <= s.maxChars
}

func (s *shortcut) acceptsMembers(members map[string]any) bool {
	for _, name := range s.required {
		if _, ok := members[name]; !ok {
			return false
		}
	}
	for key, value := range members {
		property, declared := s.properties[key]
		if !declared && s.folded[fold(key)] == "" {
			property = s.additional
		}
		if !property.accepts(value) {
			return false
		}
	}
	return true
}
