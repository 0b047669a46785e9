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
