package schema

import (
	"fmt"
	"runtime"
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

func TestVetFindsARepeatedKeyAmongMany(t *testing.T) {
	var members strings.Builder
	for i := range 2 * maxSortedKeys {
		fmt.Fprintf(&members, `"k%d":0,`, i)
	}
	if err := Vet([]byte("{" + members.String() + `"last":0}`)); err != nil {
		t.Errorf("distinct keys: %v", err)
	}
	wantError(t, Vet([]byte("{"+members.String()+`"k7":0}`)), `"k7" is given twice`)
}

func TestVetMakesNoCopyOfRecords(t *testing.T) {
	const record = `{"id": 12345, "name": "Widget", "price": 19.50, "tags": ["a", "b"], "ok": true}`
	in := []byte("[" + strings.Repeat(record+", ", 20000) + record + "]")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := Vet(in)
	runtime.ReadMemStats(&after)

	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > uint64(len(in)/10) {
		t.Errorf("%d bytes of records took %d more, with the error %v", len(in), allocated, err)
	}
}
