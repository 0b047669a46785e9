package jsonx

import (
	"bytes"

	"github.com/go-faster/jx"
)

// What every call passes through is read without reflection. jx has a depth limit of its own.

// Valid reports whether data is one JSON value.
func Valid(data []byte) bool { return jx.Valid(data) }

// ScanObject gives each member of the object that data starts with to member,
// and returns what follows the object. Values are checked, and share data's memory.
func ScanObject(data []byte, member func(key, value []byte)) (rest []byte, err error) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	end := 0
	err = d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		d.Next() // passes over white space
		value, err := d.Raw()
		if err == nil {
			end = cap(data) - cap(value) + len(value)
			member(key, value[:len(value):len(value)])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return data[end+bytes.IndexByte(data[end:], '}')+1:], nil
}

// ScanArray is [ScanObject] for the items of an array.
func ScanArray(data []byte, item func(value []byte)) (rest []byte, err error) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	end := 0
	err = d.Arr(func(d *jx.Decoder) error {
		d.Next() // passes over white space
		value, err := d.Raw()
		if err == nil {
			end = cap(data) - cap(value) + len(value)
			item(value[:len(value):len(value)])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return data[end+bytes.IndexByte(data[end:], ']')+1:], nil
}

// Field returns the value of an object's member, or nil. Of a repeated key it takes the last.
func Field(object []byte, key string) (value []byte) {
	_, _ = ScanObject(object, func(k, v []byte) { // what is no object has no members
		if string(k) == key {
			value = v
		}
	})
	return value
}

// String reads a valid raw value that should be a string. Null and an absent
// value count as the empty string.
func String(raw []byte) (text string, isString bool) {
	switch {
	case IsNull(raw):
		return "", true
	case raw[0] != '"':
		return "", false
	case bytes.IndexByte(raw, '\\') < 0:
		return string(raw[1 : len(raw)-1]), true
	}
	text, err := jx.DecodeBytes(raw).Str()
	return text, err == nil
}
