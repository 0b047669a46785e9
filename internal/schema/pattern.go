package schema

import (
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// uncheckedPattern is a pattern that Go cannot compile. It matches everything.
type uncheckedPattern string

func (p uncheckedPattern) String() string        { return string(p) }
func (uncheckedPattern) MatchString(string) bool { return true }

var escapes = regexp.MustCompile(`\\(u[0-9a-fA-F]{4}|.)`)

// compilePattern never fails, so that one pattern does not cost a schema its other checks.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	surrogates := false
	compiled, err := regexp.Compile(escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) != len(`\u0000`) {
			return escape
		}
		surrogates = surrogates || escape[2]|0x20 == 'd' && escape[3] >= '8'
		return `\x{` + escape[2:] + `}`
	}))
	if err != nil || surrogates {
		return uncheckedPattern(pattern), nil
	}
	return compiled, nil
}

func uncheckedPatterns(all []*jsonschema.Schema) (patterns []string) {
	note := func(re jsonschema.Regexp) {
		if pattern, ok := re.(uncheckedPattern); ok {
			patterns = append(patterns, string(pattern))
		}
	}
	for _, s := range all {
		note(s.Pattern)
		for re := range s.PatternProperties {
			note(re)
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// relax removes the keywords under which a pattern that matches too much could
// make a valid value fail.
func relax(s *jsonschema.Schema) {
	s.Not, s.If, s.Then, s.Else, s.MaxContains = nil, nil, nil, nil, nil
	s.UnevaluatedProperties, s.UnevaluatedItems = nil, nil
	s.AnyOf, s.OneOf = slices.Concat(s.AnyOf, s.OneOf), nil
	for re := range s.PatternProperties {
		if _, unchecked := re.(uncheckedPattern); unchecked {
			delete(s.PatternProperties, re)
			s.AdditionalProperties = nil
		}
	}
}
