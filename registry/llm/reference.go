package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

var errRecursive = errors.New("the schema is recursive")

// follow replaces the $ref of a rewritten schema, if it has one.
func (w *rewriter) follow(s object, atRoot bool) (object, error) {
	if s.get("$ref") == nil {
		return s, nil
	}
	ref := read[string](s.take("$ref"))
	if w.nestedID {
		return nil, errors.New("the schema has references and more than one $id")
	}
	if w.keepRefs && !atRoot {
		if !slices.Contains(w.kept, ref) {
			w.kept = append(w.kept, ref)
		}
		return append(s, member("$ref", "#/$defs/"+defName(slices.Index(w.kept, ref)))), nil
	}
	if slices.Contains(w.following, ref) {
		return nil, errRecursive
	}
	w.following = append(w.following, ref)
	target, err := w.target(ref, atRoot)
	w.following = w.following[:len(w.following)-1]
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s, constrains) {
		s.set("allOf", append(read[[]json.RawMessage](s.get("allOf")), target.encode()))
		return s, nil
	}
	for _, annotation := range s {
		target.set(annotation.Key, annotation.Value)
	}
	return target, nil
}

func defName(i int) string { return "d" + strconv.Itoa(i) }

func constrains(m jsonx.Member) bool {
	return !slices.Contains([]string{"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}, m.Key)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// target returns the rewritten schema that a JSON pointer refers to.
func (w *rewriter) target(ref string, atRoot bool) (object, error) {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil, fmt.Errorf("the $ref %q is not a pointer into the schema", ref)
	}
	at, path := w.document, ""
	for _, step := range steps[1:] {
		if w.children[path] == nil {
			w.children[path] = children(at)
		}
		if at = w.children[path][pointerEscapes.Replace(step)]; at == nil {
			return nil, fmt.Errorf("the $ref %q points at nothing", ref)
		}
		path += "/" + step
	}
	return w.schema(at, atRoot)
}

func children(raw json.RawMessage) map[string]json.RawMessage {
	if jsonx.IsObject(raw) {
		return read[map[string]json.RawMessage](raw)
	}
	items := map[string]json.RawMessage{}
	for i, item := range read[[]json.RawMessage](raw) {
		items[strconv.Itoa(i)] = item
	}
	return items
}

// definitions returns the targets of the references that were kept.
func (w *rewriter) definitions() (defs object, err error) {
	for i := 0; i < len(w.kept); i++ { // the list grows as targets refer to others
		target, err := w.target(w.kept[i], false)
		if err != nil {
			return nil, err
		}
		defs = append(defs, member(defName(i), target))
	}
	return defs, nil
}
