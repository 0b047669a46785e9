package schema

import (
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// uncheckedPattern is a pattern that Go cannot compile. It matches everything.
type uncheckedPattern string

func (p uncheckedPattern) String() string        { return string(p) }
func (uncheckedPattern) MatchString(string) bool { return true }

// translatedPattern is shown as the schema wrote it.
type translatedPattern struct {
	*regexp.Regexp
	written string
}

func (p translatedPattern) String() string { return p.written }

// spaces is JavaScript's \s. Go's own is ASCII only.
const spaces = `\v\p{Z}\x{feff}\s`

var tokens = lazy.Regexp(`\\(u[0-9a-fA-F]{4}|.)|\[:\w+:\]|\[|\]`)

// compilePattern never fails, so that one pattern does not cost a schema its other checks.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	surrogates, inClass := false, false
	compiled, err := regexp.Compile(tokens().ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case token == "[", token == "]":
			inClass = token == "["
		case token == `\s` && inClass:
			return spaces
		case token == `\s`:
			return "[" + spaces + "]"
		case len(token) == len(`\u0000`) && token[1] == 'u':
			surrogates = surrogates || token[2]|0x20 == 'd' && token[3] >= '8'
			return `\x{` + token[2:] + `}`
		}
		return token
	}))
	if err != nil || surrogates {
		return uncheckedPattern(pattern), nil
	}
	return translatedPattern{compiled, pattern}, nil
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
