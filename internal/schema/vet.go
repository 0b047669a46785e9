package schema

import "bytes"

// Vet is [Parse] for a caller that passes raw on as it is. It refuses the same
// ambiguities, but builds neither the value nor its canonical form.
func Vet(raw []byte) error {
	if err := checkSyntax(raw, true); err != nil {
		return err
	}
	v := vetter{reader{in: raw, strict: true, verbatim: true}}
	return v.skipValue(0)
}

// vetter steps over valid JSON.
type vetter struct{ reader }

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

func (v *vetter) skipArray(depth int) error {
	for v.more() {
		if err := v.skipValue(depth + 1); err != nil {
			return err
		}
	}
	return nil
}

func (v *vetter) skipObject(depth int) error {
	var seen keySet
	for v.more() {
		key, err := v.key()
		if err != nil {
			return err
		}
		if seen.has(key) {
			return repeatedKey(string(key))
		}
		seen.add(key)
		v.skipColon()
		if err := v.skipValue(depth + 1); err != nil {
			return err
		}
	}
	return nil
}

func (v *vetter) skipString() error {
	v.at++
	end := closingQuote(v.in, v.at)
	for {
		plain := bytes.IndexByte(v.in[v.at:end], '\\')
		if plain < 0 {
			v.at = end + 1
			return nil
		}
		escape := v.at + plain
		v.at = escape + 2
		if v.in[escape+1] != 'u' {
			continue
		}
		if _, whole := v.codePoint(); !whole {
			return halfCharacter(v.in[escape:v.at])
		}
	}
}

// key returns a member's name with its escapes decoded, since two spellings are one key.
func (v *vetter) key() ([]byte, error) {
	rest := v.in[v.at+1:]
	untilQuote := rest[:bytes.IndexByte(rest, '"')]
	if bytes.IndexByte(untilQuote, '\\') < 0 {
		v.at += len(untilQuote) + len(`""`)
		return untilQuote, nil
	}
	decoded, err := v.string()
	return []byte(decoded), err
}

// keySet holds the keys of one object. Most objects have few, and those need no allocation.
type keySet struct {
	first [16][]byte
	count int // of first
	later map[string]bool
}

func (s *keySet) has(key []byte) bool {
	for _, known := range s.first[:s.count] {
		if bytes.Equal(known, key) {
			return true
		}
	}
	return s.later[string(key)]
}

func (s *keySet) add(key []byte) {
	if s.count < len(s.first) {
		s.first[s.count] = key
		s.count++
		return
	}
	if s.later == nil {
		s.later = map[string]bool{}
	}
	s.later[string(key)] = true
}
