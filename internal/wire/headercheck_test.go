package wire

import (
	"encoding/json"
	"net/http"
	"testing"
)

// FuzzMirroredHeaders checks that a server takes the headers that our client makes, and survives any others.
func FuzzMirroredHeaders(f *testing.F) {
	for _, arguments := range []string{`{"a":"eu"}`, `{"a":" é\n"}`, `{"a":42}`, `{"a":true}`, `{"a":null}`, `{"a":""}`, `{"a":[]}`, `{}`, `1`} {
		f.Add(arguments, "=?base64?*?=")
	}
	const name = HeaderParamPrefix + "A"
	mirrored := MirroredParams{name: {"a"}}
	f.Fuzz(func(t *testing.T, arguments, other string) {
		if !json.Valid([]byte(arguments)) {
			t.Skip()
		}
		header := mirrored.Headers([]byte(arguments))
		if err := mirrored.Check(header, []byte(arguments)); err != nil && len(header) > 0 {
			t.Errorf("%v for %s: %v", header, arguments, err)
		}
		if mirrored.Check(http.Header{name: {other}}, []byte(arguments)) == nil && len(header) == 0 {
			t.Errorf("%q passes for %s, which has no header", other, arguments)
		}
	})
}
