package llm

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// object is a JSON object that keeps its members' order and their numbers' digits.
type object []jsonx.Member

// member is only given values that always encode.
func member(key string, value any) jsonx.Member { return jsonx.Member{Key: key, Value: encode(value)} }

func encode(value any) json.RawMessage {
	if raw, ok := value.(json.RawMessage); ok {
		return raw
	}
	raw, _ := jsonx.Marshal(value)
	return raw
}

// read returns the zero value if raw is not a T.
func read[T any](raw json.RawMessage) (value T) {
	if jsonx.Unmarshal(raw, &value) != nil {
		var zero T
		return zero
	}
	return value
}

func asObject(raw json.RawMessage) object {
	members, _ := jsonx.Members(raw)
	return members
}

func (o object) index(key string) int {
	return slices.IndexFunc(o, func(m jsonx.Member) bool { return m.Key == key })
}

func (o object) get(key string) json.RawMessage {
	if i := o.index(key); i >= 0 {
		return o[i].Value
	}
	return nil
}

func (o object) object(key string) object { return asObject(o.get(key)) }

func (o *object) set(key string, value any) {
	if i := o.index(key); i >= 0 {
		(*o)[i] = member(key, value)
	} else {
		*o = append(*o, member(key, value))
	}
}

// take removes a member, and returns its value.
func (o *object) take(key string) json.RawMessage {
	value := o.get(key)
	*o = slices.DeleteFunc(*o, func(m jsonx.Member) bool { return m.Key == key })
	return value
}

func (o object) encode() json.RawMessage {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(jsonx.AppendString(out, m.Key), ':'), m.Value...)
	}
	return append(out, '}')
}

func (o object) MarshalJSON() ([]byte, error) { return o.encode(), nil }

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), "\n\n")
}
