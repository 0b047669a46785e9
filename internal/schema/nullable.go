package schema

import "slices"

// admitNulls spells OpenAPI's "nullable" as JSON Schema does. Servers that are
// generated from OpenAPI or from Rust types write it, and take and send null there.
func admitNulls(schema any) {
	switch s := schema.(type) {
	case []any:
		for _, item := range s {
			admitNulls(item)
		}
	case map[string]any:
		for key, member := range s {
			if key != "const" && key != "enum" {
				admitNulls(member)
			}
		}
		if s["nullable"] != true {
			return
		}
		if name, ok := s["type"].(string); ok {
			s["type"] = []any{name}
		}
		for keyword, null := range map[string]any{"type": "null", "enum": nil} {
			if list, ok := s[keyword].([]any); ok && !slices.Contains(list, null) {
				s[keyword] = append(list, null)
			}
		}
	}
}
