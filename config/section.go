package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Section decodes the top-level key of the last source that has it into into,
// by the rules of encoding/json, and reports whether any source had it.
//
// It is for security settings, so it is strict: an unset variable, an unknown
// or repeated key and a misspelling of key itself are errors. Variables are
// expanded in strings as for a server, but a bare $NAME never is.
func (l Loader) Section(key string, into any, sources ...any) (found bool, err error) {
	s, err := l.begin()
	if err != nil {
		return false, err
	}
	var last *document
	for _, source := range sources {
		if _, ok := goServers(source); ok {
			continue
		}
		d, err := s.open(source)
		if err != nil {
			return false, err
		}
		for name, value := range d.root {
			if name != key && !launches(value) && misspells(name, key) {
				return false, d.blame(fmt.Errorf("unknown key %q: did you mean %q?", name, key))
			}
		}
		if _, ok := d.root[key]; ok {
			last = d
		}
	}
	if last == nil {
		return false, nil
	}
	if err := s.decodeSection(last, key, into); err != nil {
		return true, last.blame(err)
	}
	return true, nil
}

// misspells spares "audio", a setting of Zed's, and the many neighbours of a key as short as "auth".
func misspells(name, key string) bool {
	return fold(name) == fold(key) || len(key) > len("auth") && name != "audio" && nearest(name, spell(key), 1) != ""
}

func (s *session) decodeSection(d *document, key string, into any) error {
	if d.root[key] == nil {
		return fmt.Errorf("%q must not be null", key)
	}
	if paths := d.repeats[key]; paths != nil {
		return fmt.Errorf("%q is given twice", strings.Join(paths[0], "."))
	}
	d.dialect = &dialects[0]
	d.findInputs()
	r := s.topLevelReader(d, key)
	data, err := json.Marshal(r.expandAll(d.root[key]))
	if err != nil {
		return err
	}
	if err := r.err(); err != nil {
		return err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	dec.DisallowUnknownFields()
	err = dec.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		got, _, _ := strings.Cut(mistyped.Value, " ") // the rest is the value
		return fmt.Errorf("%q cannot be this %s", strings.TrimSuffix(key+"."+mistyped.Field, "."), got)
	}
	if err != nil {
		return fmt.Errorf("in %q: %w", key, err)
	}
	return nil
}
