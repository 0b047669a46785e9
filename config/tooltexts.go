package config

import (
	"maps"
	"slices"
)

// What an entry says about single tools: their descriptions and example requests.
// These have keys of their own, since other hosts read "tools" as a filter.

// toolDescription reads one tool's description. null brings back the server's own.
func (r *reader) toolDescription() { r.setMember(&r.ToolDescriptions) }

// toolExamples reads one tool's examples, which replace any earlier ones. null or an empty list leaves none.
func (r *reader) toolExamples() {
	if !r.member() {
		return
	}
	examples := r.list()
	if len(examples) == 0 {
		delete(r.ToolExamples, r.at.member)
		return
	}
	if r.ToolExamples == nil {
		r.ToolExamples = map[string][]string{}
	}
	r.ToolExamples[r.at.member] = examples
}

func cloneExamples(examples map[string][]string) map[string][]string {
	examples = maps.Clone(examples)
	for tool, list := range examples {
		examples[tool] = slices.Clone(list)
	}
	return examples
}

// descriptionTexts returns all the text in ToolDescriptions, names included.
func (s Server) descriptionTexts() (texts []string) {
	for tool, description := range s.ToolDescriptions {
		texts = append(texts, tool, description)
	}
	return texts
}

// exampleTexts returns all the text in ToolExamples, names included.
func (s Server) exampleTexts() (texts []string) {
	for tool, examples := range s.ToolExamples {
		texts = append(texts, tool)
		texts = append(texts, examples...)
	}
	return texts
}
