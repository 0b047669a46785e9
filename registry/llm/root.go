package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// root rewrites the whole document into the only root that all providers take:
// an object with properties, and no union.
func (w *rewriter) root() (root object, note string, err error) {
	w.children = map[string]map[string]json.RawMessage{}
	if root, err = w.schema(w.document, true); err != nil {
		return nil, "", err
	}
	rest, ok := flatten(&root)
	if !ok {
		return nil, "", errors.New("the schema does not describe an object")
	}
	root.set("type", "object")
	if root.get("properties") == nil {
		root.set("properties", object{})
	}
	defs, err := w.definitions()
	if err != nil {
		return nil, "", err
	}
	if defs != nil {
		root.set("$defs", defs)
	}
	if rest != nil {
		note = "The arguments must also fit this JSON Schema: " + string(rest.encode())
	}
	if len(root.encode())+len(note) > maxSchema {
		return nil, "", errTooLarge
	}
	return root, note, nil
}

// flatten gives s the properties of its branches, and moves to rest the
// keywords whose meaning that does not capture. It fails if no object fits s.
func flatten(s *object) (rest object, ok bool) {
	if s.get("type") != nil && !hasType(*s, "object") {
		return nil, false
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		raw := s.take(keyword)
		if raw == nil {
			continue
		}
		var branches []object
		exact := keyword == "allOf"
		for _, item := range read[[]json.RawMessage](raw) {
			branch := asObject(item)
			inner, fits := flatten(&branch)
			if fits {
				branches = append(branches, branch)
			} else if keyword == "allOf" {
				return nil, false
			}
			exact = exact && inner == nil && !slices.ContainsFunc(branch, beyondProperties)
		}
		if len(branches) == 0 {
			return nil, false
		}
		if exact = exact && s.get("additionalProperties") == nil; keyword == "allOf" {
			hoist(s, branches, "allOf")
		} else {
			hoist(s, branches, "anyOf")
		}
		if !exact {
			rest.set(keyword, abridge(raw, s.object("properties")))
		}
	}
	for _, keyword := range []string{"not", "enum", "const"} {
		if value := s.take(keyword); value != nil {
			rest.set(keyword, value)
		}
	}
	return rest, true
}

func beyondProperties(m jsonx.Member) bool {
	return constrains(m) && m.Key != "type" && m.Key != "properties" && m.Key != "required"
}

// hoist adds to s each property of the branches, with its variants joined by
// the given keyword, and requires what every valid value has.
func hoist(s *object, branches []object, join string) {
	var names []string
	variants, demands := map[string][]json.RawMessage{}, map[string]int{}
	for _, branch := range branches {
		for _, p := range branch.object("properties") {
			if variants[p.Key] == nil {
				names = append(names, p.Key)
			}
			if !slices.ContainsFunc(variants[p.Key], func(v json.RawMessage) bool { return bytes.Equal(v, p.Value) }) {
				variants[p.Key] = append(variants[p.Key], p.Value)
			}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(read[[]string](branch.get("required"))))) {
			demands[name]++
		}
	}

	properties := s.object("properties")
	for _, name := range names {
		joined := variants[name][0]
		if len(variants[name]) > 1 {
			joined = object{member(join, variants[name])}.encode()
		}
		if own := properties.get(name); own == nil {
			properties = append(properties, member(name, joined))
		} else if join == "allOf" && !bytes.Equal(own, joined) {
			properties.set(name, object{member("allOf", []json.RawMessage{own, joined})})
		}
	}
	s.set("properties", properties)

	var required []string
	for name, count := range demands {
		if join == "allOf" || count == len(branches) {
			required = append(required, name)
		}
	}
	require(s, required)
}

// abridge empties the property schemas of branches that the root already has.
func abridge(branches json.RawMessage, known object) []object {
	var short []object
	for _, raw := range read[[]json.RawMessage](branches) {
		branch := asObject(raw)
		if properties := branch.object("properties"); properties != nil {
			for i, p := range properties {
				if bytes.Equal(p.Value, known.get(p.Key)) {
					properties[i].Value = json.RawMessage("{}")
				}
			}
			branch.set("properties", properties)
		}
		short = append(short, branch)
	}
	return short
}
