package wire

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// CheckHeader fails unless a request has the header once, with the value that its body has.
// A proxy may have routed the request by the header.
func CheckHeader(header http.Header, name, inBody string) *Error {
	value, err := onlyValue(header, name)
	if err == nil && value != inBody {
		return differs(name)
	}
	return err
}

// CheckEncodedHeader is [CheckHeader] for a value that went through [EncodeHeaderValue].
func CheckEncodedHeader(header http.Header, name, inBody string) *Error {
	text, err := decodedValue(header, name)
	if err == nil && text != inBody {
		return differs(name)
	}
	return err
}

// Check fails unless a request has the headers that go with its arguments, and no others of m's.
func (m MirroredParams) Check(header http.Header, arguments json.RawMessage) *Error {
	for name, path := range m {
		argument := argumentAt(arguments, path)
		if jsonx.IsNull(argument) && header[name] == nil {
			continue
		}
		text, err := decodedValue(header, name)
		if err != nil {
			return err
		}
		if !standsFor(text, argument) {
			return differs(name)
		}
	}
	return nil
}

// standsFor reports whether a header's text is an argument's value.
func standsFor(text string, argument json.RawMessage) bool {
	if jsonx.IsNull(argument) || argument[0] == '{' || argument[0] == '[' {
		return false
	}
	if value, isText := jsonx.String(argument); isText {
		return text == value
	}
	return text == string(argument) || sameInteger(text, string(argument))
}

// sameInteger takes 42.0 for 42, as far as a float tells integers apart.
func sameInteger(a, b string) bool {
	const maxExact = 1<<53 - 1
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return errX == nil && errY == nil && x == y && -maxExact <= x && x <= maxExact
}

func decodedValue(header http.Header, name string) (string, *Error) {
	value, err := onlyValue(header, name)
	if err != nil {
		return "", err
	}
	forbidden := func(r rune) bool { return (r < ' ' && r != '\t') || r > '~' }
	text, ok := DecodeHeaderValue(value)
	if !ok || strings.ContainsFunc(value, forbidden) {
		return "", headerMismatch("%s is neither plain ASCII nor sound Base64", name)
	}
	return text, nil
}

func onlyValue(header http.Header, name string) (string, *Error) {
	switch values := header[name]; len(values) {
	case 0:
		return "", headerMismatch("%s is missing", name)
	case 1:
		return values[0], nil
	}
	return "", headerMismatch("%s is given more than once", name)
}

func differs(name string) *Error { return headerMismatch("%s differs from the body", name) }

func headerMismatch(format, name string) *Error {
	return &Error{Code: CodeHeaderMismatch, Message: "header mismatch: " + fmt.Sprintf(format, name)}
}
