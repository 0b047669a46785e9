package schema

import (
	"strings"
	"testing"
)

// FuzzVet holds Vet against Parse.
func FuzzVet(f *testing.F) {
	for in := range spellings {
		f.Add([]byte(in))
	}
	for in := range refusals {
		f.Add([]byte(in))
	}
	f.Add([]byte(`{"a":{"a":{"b":false},"b":[{"a":1},{"a":1}]},"b":null}`))
	f.Fuzz(func(t *testing.T, in []byte) {
		_, parsed := Parse(in)
		if parsed != nil && strings.Contains(parsed.Error(), "large exponents") {
			return // Vet writes no number out
		}
		if vetted := Vet(in); (vetted == nil) != (parsed == nil) {
			t.Fatalf("%q: Vet gives %v, and Parse %v", in, vetted, parsed)
		}
	})
}

func TestVetAllocatesNothingForEachRecord(t *testing.T) {
	const record = `{"id": 12345, "name": "Widget", "price": 19.50, "tags": ["a", "b"], "ok": true}`
	in := []byte("[" + strings.Repeat(record+", ", 999) + record + "]")
	allocations := testing.AllocsPerRun(10, func() {
		if err := Vet(in); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 20 {
		t.Errorf("1,000 records took %.0f allocations", allocations)
	}
}
