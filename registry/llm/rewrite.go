package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

const (
	// maxSchema is more than a model could use, at about 60,000 tokens.
	maxSchema = 256 << 10
	// maxWork bounds the bytes that rewriting one schema reads, references followed.
	maxWork = 8 * maxSchema
)

var errTooLarge = fmt.Errorf("the schema is larger than %d KiB", maxSchema>>10)

// rewrite returns a schema in draft 2020-12 that the provider accepts, and a
// note with whatever the schema can no longer say.
func rewrite(raw json.RawMessage, p Provider) (root object, note string, err error) {
	if jsonx.IsNull(raw) {
		raw = json.RawMessage("{}")
	}
	if len(raw) > maxSchema {
		return nil, "", errTooLarge
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		return nil, "", err
	}
	root, note, err = (&rewriter{provider: p, document: compact.Bytes()}).root()
	if p != Gemini && (errors.Is(err, errRecursive) || errors.Is(err, errTooLarge)) {
		root, note, err = (&rewriter{provider: p, document: compact.Bytes(), keepRefs: true}).root()
	}
	if err != nil {
		return nil, "", err
	}
	if _, err := schema.Compile(root.encode()); err != nil {
		return nil, "", fmt.Errorf("not a valid JSON Schema: %w", err)
	}
	return root, note, nil
}

type rewriter struct {
	provider Provider
	document json.RawMessage
	work     int
	// children holds the members of each value that a pointer has passed through.
	children map[string]map[string]json.RawMessage

	// keepRefs moves the targets of references to $defs, in place of copying them
	// to where they are used. kept lists them; following is the stack of those being copied.
	keepRefs        bool
	kept, following []string
	nestedID        bool
}

// schema rewrites a schema. atRoot says that it applies to the arguments as a whole.
func (w *rewriter) schema(raw json.RawMessage, atRoot bool) (object, error) {
	if w.work += len(raw) + 256; w.work > maxWork {
		return nil, errTooLarge
	}
	switch string(raw) {
	case "true":
		return object{}, nil
	case "false":
		return object{member("not", object{})}, nil
	}
	in, err := jsonx.Members(raw)
	if err != nil {
		return nil, errors.New("not a valid JSON Schema: a schema is not an object")
	}
	out := make(object, 0, len(in))
	for _, m := range modernize(in) {
		switch m.Key {
		case "$dynamicRef", "$recursiveRef":
			return nil, fmt.Errorf("%s cannot be resolved ahead of a call", m.Key)
		case "$id":
			w.nestedID = w.nestedID || !atRoot && !strings.HasPrefix(read[string](m.Value), "#")
		case "$schema", "$comment", "$anchor", "$defs", "definitions":
		default:
			if m.Value, err = w.keyword(m, atRoot); err != nil {
				return nil, err
			}
			out = append(out, m)
		}
	}
	if hasType(out, "array") && out.get("items") == nil {
		out.set("items", object{})
	}
	if w.provider == OpenAI || w.provider == OpenAIResponses {
		describePatterns(&out)
	}
	return w.follow(out, atRoot)
}

// keyword rewrites the schemas in a keyword's value.
func (w *rewriter) keyword(m jsonx.Member, atRoot bool) (json.RawMessage, error) {
	switch m.Key {
	case "additionalProperties", "unevaluatedProperties", "unevaluatedItems":
		if !jsonx.IsObject(m.Value) {
			return m.Value, nil
		}
		fallthrough
	case "items", "contains", "propertyNames", "contentSchema", "not", "if", "then", "else":
		sub, err := w.schema(m.Value, false)
		return sub.encode(), err
	case "allOf", "anyOf", "oneOf", "prefixItems":
		var subs []object
		for _, raw := range read[[]json.RawMessage](m.Value) {
			sub, err := w.schema(raw, atRoot)
			if err != nil {
				return nil, err
			}
			subs = append(subs, sub)
		}
		return encode(subs), nil
	case "properties", "patternProperties", "dependentSchemas":
		subs := asObject(m.Value)
		for i := range subs {
			sub, err := w.schema(subs[i].Value, false)
			if err != nil {
				return nil, err
			}
			subs[i].Value = sub.encode()
		}
		return subs.encode(), nil
	default:
		return m.Value, nil
	}
}

func hasType(s object, name string) bool {
	return read[string](s.get("type")) == name || slices.Contains(read[[]string](s.get("type")), name)
}
