package schema

import (
	"bytes"
	"slices"
)

// maxSortedKeys is the size of an object up to which sorting its keys is cheaper than a set of them.
const maxSortedKeys = 64

// Vet is [Parse] for a caller that passes raw on as it is. It refuses the same
// ambiguities, but builds neither the value nor its canonical form.
func Vet(raw []byte) error {
	if err := checkSyntax(raw, true); err != nil {
		return err
	}
	v := vetter{reader: reader{in: raw, strict: true, verbatim: true}}
	return v.skipValue(0)
}

// vetter steps over valid JSON.
type vetter struct {
	reader
	// keys are those of the objects that are open, outermost first.
	keys [][]byte
}

func (v *vetter) skipValue(depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	v.skipSpace()
	switch v.in[v.at] {
	case '{':
		return v.skipObject(depth)
	case '[':
		return v.skipArray(depth)
	case '"':
		return v.skipString()
	case 't', 'f', 'n':
		v.literal()
		return nil
	default:
		written, _ := v.number()
		return checkRange(written)
	}
}

func (v *vetter) skipString() error {
	if _, isPlain := v.plainString(); isPlain {
		return nil
	}
	_, err := v.string()
	return err
}

// key returns a member's name with its escapes decoded, since two spellings are one key.
func (v *vetter) key() ([]byte, error) {
	if key, isPlain := v.plainString(); isPlain {
		return key, nil
	}
	key, err := v.string()
	return []byte(key), err
}

// plainString reads a string that has no escapes, without a copy. It leaves any other unread.
func (v *vetter) plainString() (text []byte, isPlain bool) {
	rest := v.in[v.at+1:]
	text = rest[:bytes.IndexByte(rest, '"')]
	if bytes.IndexByte(text, '\\') >= 0 {
		return nil, false
	}
	v.at += len(text) + len(`""`)
	return text, true
}

func (v *vetter) skipArray(depth int) error {
	for v.more() {
		if err := v.skipValue(depth + 1); err != nil {
			return err
		}
	}
	return nil
}

func (v *vetter) skipObject(depth int) error {
	outer := len(v.keys)
	for v.more() {
		key, err := v.key()
		if err != nil {
			return err
		}
		v.keys = append(v.keys, key)
		v.skipColon()
		if err := v.skipValue(depth + 1); err != nil {
			return err
		}
	}
	own := v.keys[outer:]
	v.keys = v.keys[:outer]
	if len(own) > maxSortedKeys {
		return checkDistinctInSet(own)
	}
	return checkDistinctBySorting(own)
}

func checkDistinctInSet(keys [][]byte) error {
	seen := make(map[string]bool, len(keys))
	for _, key := range keys {
		if seen[string(key)] {
			return repeatedKey(string(key))
		}
		seen[string(key)] = true
	}
	return nil
}

func checkDistinctBySorting(keys [][]byte) error {
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return repeatedKey(string(keys[i]))
		}
	}
	return nil
}
