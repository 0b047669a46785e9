package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
)

var spellings = map[string]string{
	" { \"b\" : [ 1 , { } , [ ] ] ,\n\"a\":null } ":        `{"b":[1,{},[]],"a":null}`,
	`[1.0,1e2,10E-1,-0,-0.0e5,1.50,0.00120,12e-4,-1.5e+1]`: `[1,100,1,0,0,1.5,0.0012,0.0012,-15]`,
	`[9007199254740993,1e24,1.5e300,0e999999999]`:          `[9007199254740993,1000000000000000000000000,15e299,0]`,
	`"\u002fetc\/\u00e9\ud83d\ude00\u000A\u001F\u0022\\"`:  `"/etc/é😀\n\u001f\"\\"`,
	`{"\u0061":true,"":false}`:                             `{"a":true,"":false}`,
}

func TestCanonicalForm(t *testing.T) {
	for in, want := range spellings {
		if doc, err := Parse([]byte(in)); err != nil || string(doc.Canonical) != want {
			t.Errorf("Parse(%s) = %s, %v; want %s", in, doc.Canonical, err, want)
		}
	}
}

// refusals has a part of the error for each document that is refused.
var refusals = map[string]string{
	`{"a":1,"\u0061":2}`:            `"a" is given twice`,
	`[{"x":{"a":1,"a":1}}]`:         `"a" is given twice`,
	`{"a":{"b":1},"z":[{}], "a":1}`: `"a" is given twice`,
	`"\ud83d"`:                      "half of a Unicode character",
	`{"\ud83d":1}`:                  "half of a Unicode character",
	"\"\xff\"":                      "UTF-8",
	`{"a":1}{}`:                     "not valid JSON",
	`{"a":01}`:                      "not valid JSON",
	``:                              "not valid JSON",
	`[true,1e401]`:                  "out of range",
	`[null,1E-402]`:                 "out of range",
	strings.Repeat("9", 401):        "out of range",
	strings.Repeat("[", 300) + strings.Repeat("]", 300):           "levels deep",
	strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300): "levels deep",
}

func TestAmbiguousDocumentsAreRefused(t *testing.T) {
	for in, want := range refusals {
		_, err := Parse([]byte(in))
		wantError(t, err, want)
		wantError(t, Vet([]byte(in)), want)
	}
}

func TestOnlyTheCanonicalFormCanOutgrowItsLimit(t *testing.T) {
	in := []byte("[" + strings.Repeat("1e80,", 20000) + "1]")
	_, err := Parse(in)
	wantError(t, err, "large exponents")
	if err := Vet(in); err != nil {
		t.Errorf("Vet: %v", err)
	}
}

// FuzzParse holds Parse against encoding/json, and its output against itself.
func FuzzParse(f *testing.F) {
	for in := range spellings {
		f.Add([]byte(in))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		doc, err := Parse(in)
		if err != nil {
			return
		}
		for _, raw := range [][]byte{in, doc.Canonical} {
			dec := json.NewDecoder(bytes.NewReader(raw))
			dec.UseNumber()
			var want any
			if err := dec.Decode(&want); err != nil || !same(doc.value, want) {
				t.Fatalf("%q: got %v, want %v, %v", raw, doc.value, want, err)
			}
		}
		if again, err := Parse(doc.Canonical); err != nil || !bytes.Equal(again.Canonical, doc.Canonical) {
			t.Fatalf("%s became %s, %v", doc.Canonical, again.Canonical, err)
		}
	})
}

func same(got, want any) bool {
	switch got := got.(type) {
	case json.Number:
		other, _ := want.(json.Number)
		if got == "0" {
			mantissa, _, _ := strings.Cut(strings.ToLower(string(other)), "e")
			return other != "" && strings.Trim(mantissa, "-0.") == ""
		}
		a, _ := new(big.Rat).SetString(string(got))
		b, ok := new(big.Rat).SetString(string(other))
		return ok && a.Cmp(b) == 0
	case []any:
		other, ok := want.([]any)
		return ok && slices.EqualFunc(got, other, same)
	case map[string]any:
		other, ok := want.(map[string]any)
		return ok && maps.EqualFunc(got, other, same)
	default:
		return got == want
	}
}
