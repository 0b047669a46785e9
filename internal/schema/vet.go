package schema

import (
	"bytes"
	"slices"
)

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
		_, err := v.string()
		return err
	case 't', 'f', 'n':
		v.literal()
		return nil
	default:
		written, _ := v.number()
		return checkRange(written)
	}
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
		if err := v.skipValue(depth + 1); err != nil {
			return err
		}
	}
	own := v.keys[outer:]
	v.keys = v.keys[:outer]
	return checkDistinct(own)
}

// checkDistinct reorders keys.
func checkDistinct(keys [][]byte) error {
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return repeatedKey(keys[i])
		}
	}
	return nil
}
