package llm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// beyondOpenAI finds lookaround, Unicode classes and backreferences, which
// OpenAI's dialect lacks. A false find only moves a pattern into a description.
var beyondOpenAI = regexp.MustCompile(`\(\?<?[=!]|\\[pP]\{|\\[1-9]|\\k<`)

const mustMatch = "Must match "

// describePatterns moves the patterns that OpenAI refuses into the description
// of s. The subschemas of s have been through it already.
func describePatterns(s *object) {
	describe := func(rule string) { s.set("description", paragraphs(read[string](s.get("description")), rule)) }

	if pattern := read[string](s.get("pattern")); beyondOpenAI.MatchString(pattern) {
		s.take("pattern")
		describe(mustMatch + pattern)
	}
	// Without its pattern, a "not" would forbid every string.
	_, pattern, _ := strings.Cut(read[string](s.object("not").get("description")), mustMatch)
	if beyondOpenAI.MatchString(pattern) {
		s.take("not")
		describe("Must not match " + pattern)
	}
	refused := func(m jsonx.Member) bool { return beyondOpenAI.MatchString(m.Key) }
	if slices.ContainsFunc(s.object("patternProperties"), refused) {
		// The other two keywords apply to the keys that no pattern matches, so they go too.
		var rules object
		for _, keyword := range []string{"patternProperties", "additionalProperties", "unevaluatedProperties"} {
			if value := s.take(keyword); value != nil {
				rules.set(keyword, value)
			}
		}
		describe("Must fit this JSON Schema: " + string(rules.encode()))
	}
}
