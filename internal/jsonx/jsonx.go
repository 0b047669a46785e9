// Package jsonx reads JSON from servers and callers: fast, with exact numbers
// and case-sensitive keys, and safe against deep nesting. It also builds and
// edits objects without decoding their values.
package jsonx

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"

	"github.com/segmentio/encoding/json"
)

// maxDepth is encoding/json's limit. The fast parser recurses without one, and
// a stack overflow cannot be recovered.
const maxDepth = 10000

const flags = json.DontMatchCaseInsensitiveStructFields | json.DontCopyRawMessage | json.UseNumber

var errTooDeep = fmt.Errorf("JSON is nested more than %d levels deep", maxDepth)

// Parse decodes the first value of data into v and returns what follows it.
// Raw messages in v share data's memory.
func Parse(data []byte, v any) (rest []byte, err error) {
	if tooDeep(data) {
		return nil, errTooDeep
	}
	return json.Parse(data, v, flags)
}

// Unmarshal is Parse for data that holds one value.
func Unmarshal(data []byte, v any) error {
	rest, err := Parse(data, v)
	if err == nil && len(rest) > 0 {
		return errors.New("text follows the JSON value")
	}
	return err
}

// Lenient reads what it can: a member of the wrong type stays zero.
func Lenient[T any](data []byte) T {
	var v T
	if len(data) > 0 && Unmarshal(data, &v) != nil {
		_ = stdjson.Unmarshal(data, &v) // unlike the fast parser, it goes on past a mismatch
	}
	return v
}

// Marshal encodes v, leaving HTML characters as they are.
func Marshal(v any) ([]byte, error) {
	return json.Append(nil, v, json.SortMapKeys)
}

// AppendString appends s to b as a JSON string.
func AppendString(b []byte, s string) []byte { return json.AppendEscape(b, s, 0) }

// IsNull reports whether a raw value is absent or null.
func IsNull(raw []byte) bool { return len(raw) == 0 || string(raw) == "null" }

// IsObject reports whether a valid raw value is an object.
func IsObject(raw []byte) bool {
	raw = bytes.TrimLeft(raw, " \t\r\n")
	return len(raw) > 0 && raw[0] == '{'
}

// MayHave reports, without parsing, whether some member of data at any depth
// has the given quoted key and a value that starts with the given text.
func MayHave(data []byte, key, value string) bool {
	for {
		// The opening quote is left out because it is the commonest byte in JSON.
		i := bytes.Index(data, []byte(key[1:]))
		if i < 0 {
			return false
		}
		data = data[i+len(key)-1:]
		if bytes.HasPrefix(bytes.TrimLeft(data, ": \t\r\n"), []byte(value)) {
			return true
		}
	}
}

// Member is one key of an object and its raw value.
type Member struct {
	Key   string
	Value stdjson.RawMessage
}

// Members returns an object's members in their written order.
func Members(object []byte) ([]Member, error) {
	dec := stdjson.NewDecoder(bytes.NewReader(object))
	if open, err := dec.Token(); err != nil || open != stdjson.Delim('{') {
		return nil, errors.New("not a JSON object")
	}
	var members []Member
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		member := Member{Key: key}
		if err := dec.Decode(&member.Value); err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	return members, nil
}

func tooDeep(data []byte) bool {
	if len(data) <= maxDepth || bytes.Count(data, []byte{'['})+bytes.Count(data, []byte{'{'}) <= maxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			if depth++; depth > maxDepth {
				return true
			}
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return false
}
