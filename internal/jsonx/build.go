package jsonx

import "encoding/json"

// Objects and arrays are built from raw values, which must be valid and are copied as they are.

// AppendMember adds a member to an object that still lacks its closing brace.
func AppendMember(open []byte, key string, value []byte) []byte {
	isFirst := open[len(open)-1] == '{'
	if !isFirst {
		open = append(open, ',')
	}
	open = AppendString(open, key)
	open = append(open, ':')
	return append(open, value...)
}

// Object returns the object of these members, in their order.
func Object(members []Member) json.RawMessage {
	size := len("{}")
	for _, m := range members {
		size += len(m.Key) + len(m.Value) + len(`"":,`)
	}
	object := make([]byte, 0, size)
	object = append(object, '{')
	for _, m := range members {
		object = AppendMember(object, m.Key, m.Value)
	}
	return append(object, '}')
}

// Array returns the array of these items.
func Array[Raw ~[]byte](items []Raw) json.RawMessage {
	size := len("[]")
	for _, item := range items {
		size += len(item) + len(",")
	}
	array := make([]byte, 0, size)
	array = append(array, '[')
	for i, item := range items {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, item...)
	}
	return append(array, ']')
}

// WithMember returns a copy of an object in which key has the value, as the
// last member. What is no object counts as an empty one.
func WithMember(object []byte, key string, value []byte) json.RawMessage {
	edited := make([]byte, 0, len(object)+len(key)+len(value)+len(`{,"":}`))
	edited = append(edited, '{')
	_, _ = ScanObject(object, func(otherKey, otherValue []byte) {
		if string(otherKey) != key {
			edited = AppendMember(edited, string(otherKey), otherValue)
		}
	})
	edited = AppendMember(edited, key, value)
	return append(edited, '}')
}

// Quote returns text as a JSON string.
func Quote(text string) []byte { return AppendString(nil, text) }
