package commands

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Value returns the JSON that a person's text stands for. Where the field allows a
// string, it is that string. Numbers keep their digits.
func (f Field) Value(typed string) (json.RawMessage, error) {
	if !utf8.ValidString(typed) {
		return nil, errors.New("the text is not UTF-8")
	}
	if i := slices.IndexFunc(f.Choices, func(c Choice) bool { return jsonx.Text(c.Value) == typed }); i >= 0 {
		return f.Choices[i].Value, nil
	}
	raw := json.RawMessage(strings.TrimSpace(typed))
	if f.Is("number") || f.Is("integer") {
		raw = asJSONNumber(raw)
	}
	kind := kindOf(raw)
	switch {
	case f.Is("string") && (!f.Is(kind) || kind != "array" && kind != "object"):
		return jsonx.Quote(typed), nil
	case f.Is(kind), kind == "number" && f.Is("integer"), len(f.Types) == 0 && kind != "":
		return raw, nil
	case len(f.Types) == 0:
		return jsonx.Quote(typed), nil
	case f.Is("array") && !bytes.HasPrefix(raw, []byte(`["`)): // such text is a mistyped array, not one element
		var item Field
		if f.Items != nil {
			item = *f.Items
		}
		value, err := item.Value(typed)
		return fmt.Appendf(nil, "[%s]", value), err
	}
	var wanted []string
	for _, kind := range f.Types {
		wanted = append(wanted, cmp.Or(typeNames[kind], text.Line(kind)))
	}
	return nil, fmt.Errorf("%q is not %s", text.Cut(typed, 64), strings.Join(wanted, " or "))
}

// asJSONNumber mends what a browser's number field allows and JSON does not, as in "007" and ".5". Other text stays as it is.
func asJSONNumber(typed []byte) []byte {
	unsigned := bytes.TrimPrefix(typed, []byte("-"))
	sign := typed[:len(typed)-len(unsigned)]
	digits := bytes.TrimLeft(unsigned, "0")
	if len(unsigned) > 0 && (len(digits) == 0 || digits[0] == '.') {
		digits = slices.Concat([]byte("0"), digits)
	}
	if number := slices.Concat(sign, digits); kindOf(number) == "number" {
		return number
	}
	return typed
}

var typeNames = map[string]string{
	"integer": "a whole number", "number": "a number", "boolean": "true or false", "object": "a JSON object", "array": "a JSON array",
}

// kindOf returns the type of a JSON value, or "" for a string and for what is not JSON.
func kindOf(raw []byte) string {
	if !jsonx.Valid(raw) {
		return ""
	}
	switch raw[0] {
	case '"':
		return ""
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}
