package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	maxDepth = 200
	// maxGrowth bounds what writing out numbers such as 1e80 may add to a document.
	maxGrowth = 1 << 20
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep", maxDepth)

func repeatedKey(key string) error {
	return fmt.Errorf("the key %q is given twice", text.Cut(key, 64))
}

// Document is a JSON value that every parser reads alike.
type Document struct {
	// Canonical has no white space, no repeated key, one spelling for each number
	// and only the escapes that JSON requires. Members keep their order, which
	// some tools depend on. It is the input itself if that was already so.
	Canonical []byte

	value any
	nodes int
}

// Parse reads one JSON value. It refuses what parsers disagree on: repeated
// keys, broken Unicode and enormous numbers.
func Parse(raw []byte) (Document, error) { return parse(raw, true) }

// Equal reports whether two documents have the same value, in whatever order.
func (d Document) Equal(other Document) bool { return reflect.DeepEqual(d.value, other.value) }

// Key returns a text that two documents share exactly if they are Equal.
func (d Document) Key() string {
	sorted, _ := json.Marshal(d.value) // what was parsed always encodes
	return string(sorted)
}

// parse without strict reads repeated keys and broken Unicode as encoding/json does.
func parse(raw []byte, strict bool) (Document, error) {
	if err := checkSyntax(raw, strict); err != nil {
		return Document{}, err
	}
	r := reader{in: raw, strict: strict}
	value, err := r.value(0)
	if err != nil {
		return Document{}, err
	}
	r.skipSpace()
	if r.copied > 0 {
		raw = append(r.out, raw[r.copied:]...)
	}
	return Document{Canonical: raw, value: value, nodes: r.nodes}, nil
}

// checkSyntax must pass before a reader is given raw.
func checkSyntax(raw []byte, strict bool) error {
	if !jsonx.Valid(raw) {
		return fmt.Errorf("not valid JSON: %w", json.Unmarshal(raw, new(json.RawMessage)))
	}
	if strict && !utf8.Valid(raw) {
		return errors.New("not valid UTF-8")
	}
	return nil
}

// reader decodes and canonicalises valid JSON in one pass. The canonical form
// so far is always out followed by in[copied:at].
type reader struct {
	in, out    []byte
	at, copied int
	nodes      int
	strict     bool
	// verbatim says that no canonical form is wanted.
	verbatim bool
}

// replace puts with in the place of in[from:at].
func (r *reader) replace(from int, with []byte) {
	if r.verbatim || bytes.Equal(r.in[from:r.at], with) {
		return
	}
	if r.out == nil {
		r.out = make([]byte, 0, len(r.in))
	}
	r.out = append(append(r.out, r.in[r.copied:from]...), with...)
	r.copied = r.at
}

func (r *reader) skipSpace() {
	from := r.at
	for r.at < len(r.in) && r.in[r.at] <= ' ' {
		r.at++
	}
	if r.at > from {
		r.replace(from, nil)
	}
}

// more steps over a bracket or comma, and reports whether an element follows.
func (r *reader) more() bool {
	r.skipSpace()
	passed := r.in[r.at]
	if r.at++; passed == ']' || passed == '}' {
		return false
	}
	if r.skipSpace(); r.in[r.at] == ']' || r.in[r.at] == '}' {
		r.at++
		return false
	}
	return true
}

func (r *reader) value(depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	r.nodes++
	r.skipSpace()
	switch r.in[r.at] {
	case '{':
		return r.object(depth)
	case '[':
		items := []any{}
		for r.more() {
			item, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			if len(items) == cap(items) {
				items = slices.Grow(items, len(items)) // append alone would copy a long array five times over
			}
			items = append(items, item)
		}
		return items, nil
	case '"':
		return r.string()
	case 't', 'f', 'n':
		return r.literal(), nil
	default:
		return r.canonicalNumber()
	}
}

// literal reads true, false or null.
func (r *reader) literal() any {
	switch r.in[r.at] {
	case 't':
		r.at += len("true")
		return true
	case 'f':
		r.at += len("false")
		return false
	default:
		r.at += len("null")
		return nil
	}
}

func (r *reader) object(depth int) (map[string]any, error) {
	members := map[string]any{}
	for r.more() {
		key, err := r.string()
		if err != nil {
			return nil, err
		}
		if _, repeated := members[key]; repeated && r.strict {
			return nil, repeatedKey(key)
		}
		r.skipColon()
		if members[key], err = r.value(depth + 1); err != nil {
			return nil, err
		}
	}
	return members, nil
}

func (r *reader) skipColon() {
	r.skipSpace()
	r.at++
}

// number reads a number as it is written. whole says that it has no fraction or exponent.
func (r *reader) number() (written []byte, whole bool) {
	from := r.at
	whole = true
	for r.at++; r.at < len(r.in); r.at++ {
		if c := r.in[r.at]; c < '0' || c > '9' {
			if c <= ' ' || c == ',' || c == ']' || c == '}' {
				break
			}
			whole = false
		}
	}
	return r.in[from:r.at], whole
}

func (r *reader) canonicalNumber() (json.Number, error) {
	from := r.at
	written, whole := r.number()
	if whole && len(written) <= maxZeros && string(written) != "-0" {
		return json.Number(written), nil
	}
	number, err := respell(written)
	if err != nil {
		return "", err
	}
	if r.replace(from, number); len(r.out)-r.copied > maxGrowth {
		return "", errors.New("too many numbers with large exponents")
	}
	return json.Number(number), nil
}
