package schema

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (r *reader) string() (string, error) {
	r.at++
	end := closingQuote(r.in, r.at)
	var decoded strings.Builder
	for {
		plain := bytes.IndexByte(r.in[r.at:end], '\\')
		if plain < 0 {
			break
		}
		decoded.Grow(end - r.at)
		decoded.Write(r.in[r.at : r.at+plain])
		from := r.at + plain
		r.at = from + 2
		switch kind := r.in[from+1]; kind {
		case 'u':
			char, whole := r.codePoint()
			if !whole && r.strict {
				return "", halfCharacter(r.in[from:r.at])
			}
			decoded.WriteRune(char)
			r.replace(from, spell(char))
		case '/':
			r.replace(from, []byte("/"))
			fallthrough
		default:
			decoded.WriteByte(unescaped[kind])
		}
	}
	tail := r.in[r.at:end]
	r.at = end + 1
	if decoded.Len() == 0 {
		return string(tail), nil
	}
	decoded.Write(tail)
	return decoded.String(), nil
}

func halfCharacter(escape []byte) error {
	return fmt.Errorf("%s is half of a Unicode character", escape)
}

func closingQuote(in []byte, at int) int {
	for ; ; at++ {
		at += bytes.IndexByte(in[at:], '"')
		slashes := 0
		for in[at-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at
		}
	}
}

// codePoint reads the digits of a \u escape, and the second of a surrogate pair.
func (r *reader) codePoint() (char rune, whole bool) {
	hex := func(at int) rune {
		n, _ := strconv.ParseUint(string(r.in[at:at+4]), 16, 16)
		return rune(n)
	}
	char = hex(r.at)
	if r.at += 4; !utf16.IsSurrogate(char) {
		return char, true
	}
	if bytes.HasPrefix(r.in[r.at:], []byte(`\u`)) {
		if char = utf16.DecodeRune(char, hex(r.at+2)); char != utf8.RuneError {
			r.at += 6
			return char, true
		}
	}
	return utf8.RuneError, false
}

// spell returns how a character is written inside a canonical string.
func spell(char rune) []byte {
	if char >= ' ' && char != '"' && char != '\\' {
		return utf8.AppendRune(make([]byte, 0, utf8.UTFMax), char)
	}
	if i := bytes.IndexByte([]byte("\"\\\b\f\n\r\t"), byte(char)); i >= 0 {
		return []byte{'\\', `"\bfnrt`[i]}
	}
	return fmt.Appendf(nil, `\u%04x`, char)
}
