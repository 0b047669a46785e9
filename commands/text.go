package commands

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// textReader gathers the text of a result in one pass. It is what nearly every
// caller wants, so it builds no blocks on the way.
type textReader struct {
	decoder jx.Decoder
	text    []byte
}

var textReaders = sync.Pool{New: func() any { return new(textReader) }}

// readText returns the text of the blocks in raw's member list, a line apart.
// It passes over whatever has another shape.
func readText(raw []byte, list string) string {
	r, _ := textReaders.Get().(*textReader)
	defer textReaders.Put(r)
	r.text = r.text[:0]
	r.decoder.ResetBytes(raw)
	defer r.decoder.ResetBytes(nil)
	_ = r.decoder.ObjBytes(func(d *jx.Decoder, key []byte) error {
		if string(key) != list {
			return d.Skip()
		}
		return r.blocks(d)
	})
	if !utf8.Valid(r.text) {
		return strings.ToValidUTF8(string(r.text), "\uFFFD")
	}
	return string(r.text)
}

func (r *textReader) blocks(d *jx.Decoder) error {
	switch d.Next() {
	case jx.Array:
		return d.Arr(r.blocks)
	case jx.Object:
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			if kind := d.Next(); (kind == jx.String && string(key) == "text") || (kind == jx.Object && string(key) == "resource") {
				return r.blocks(d)
			}
			return d.Skip()
		})
	case jx.String:
		before := len(r.text)
		if before > 0 {
			r.text = append(r.text, '\n')
		}
		text, err := d.StrAppend(r.text)
		if len(text) > len(r.text) {
			r.text = text
		} else {
			r.text = r.text[:before]
		}
		return err
	default:
		return d.Skip()
	}
}
