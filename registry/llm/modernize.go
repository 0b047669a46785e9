package llm

import (
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// modernize says in draft 2020-12 what a schema says in the words of an older one.
func modernize(s object) object {
	s = slices.DeleteFunc(s, func(m jsonx.Member) bool {
		return jsonx.IsNull(m.Value) && m.Key != "const" && m.Key != "default" || mistyped(m)
	})
	if tuple := read[[]json.RawMessage](s.get("items")); tuple != nil {
		s.take("items")
		if len(tuple) > 0 {
			s.set("prefixItems", tuple)
		}
		if rest := s.get("additionalItems"); rest != nil {
			s.set("items", rest)
		}
	}
	s.take("additionalItems")
	for _, bound := range [][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if flag := string(s.get(bound[0])); flag == "true" && s.get(bound[1]) != nil {
			s.set(bound[0], s.take(bound[1]))
		} else if flag == "true" || flag == "false" {
			s.take(bound[0])
		}
	}
	var dependent [2]object
	for _, dependency := range asObject(s.take("dependencies")) {
		if dependency.Value[0] == '[' {
			dependent[0] = append(dependent[0], dependency)
		} else {
			dependent[1] = append(dependent[1], dependency)
		}
	}
	for i, keyword := range []string{"dependentRequired", "dependentSchemas"} {
		if dependent[i] != nil {
			s.set(keyword, dependent[i])
		}
	}
	var required []string
	for _, property := range s.object("properties") {
		if jsonx.MayHave(property.Value, `"required"`, "true") && read[bool](asObject(property.Value).get("required")) {
			required = append(required, property.Key)
		}
	}
	require(&s, required)
	return s
}

// mistyped reports whether a keyword has another type than it must, and can go:
// it is an annotation, or draft 3's "required", which its parent has taken over.
func mistyped(m jsonx.Member) bool {
	switch first := m.Value[0]; m.Key {
	case "required", "examples":
		return first != '['
	case "title", "description", "format":
		return first != '"'
	case "deprecated", "readOnly", "writeOnly":
		return first != 't' && first != 'f'
	}
	return false
}

// require adds names to a schema's required properties.
func require(s *object, names []string) {
	if len(names) > 0 {
		names = append(read[[]string](s.get("required")), names...)
		slices.Sort(names)
		s.set("required", slices.Compact(names))
	}
}
