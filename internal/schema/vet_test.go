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
	for _, depth := range []int{maxDepth + 1, maxDepth + 2} {
		f.Add([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		_, parsed := Parse(in)
		if parsed != nil && strings.Contains(parsed.Error(), "large exponents") {
			return // Vet writes no number out
		}
		if vetted := Vet(in); fmt.Sprint(vetted) != fmt.Sprint(parsed) {
			t.Fatalf("%q: Vet gives %v, and Parse %v", in, vetted, parsed)
		}
	})
}

func TestVetFindsARepeatedKeyAmongMany(t *testing.T) {
	const count = 40
	var members strings.Builder
	for i := range count {
		fmt.Fprintf(&members, `"k%d":0,`, i)
	}
	if err := Vet([]byte("{" + members.String() + `"last":0}`)); err != nil {
		t.Errorf("distinct keys: %v", err)
	}
	for i := range count {
		in := fmt.Appendf(nil, `{%s"k%d":0}`, members.String(), i)
		wantError(t, Vet(in), fmt.Sprintf(`"k%d" is given twice`, i))
	}
}

func TestVetTakesLittleMemory(t *testing.T) {
	const record = `{"id": 12345, "name": "Widget", "price": 19.50, "tags": ["a", "b"], "ok": true}`
	for _, c := range []struct {
		name, in string
		refused  bool
	}{
		{name: "records", in: "[" + strings.Repeat(record+", ", 20_000) + record + "]"},
		{name: "escapes", in: `"` + strings.Repeat(`caf\u00e9\n`, 200_000) + `"`},
		{name: "repeated keys", in: "{" + strings.Repeat(`"":0,`, 400_000) + `"":0}`, refused: true},
	} {
		in := []byte(c.in)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := Vet(in)
		runtime.ReadMemStats(&after)

		if (err != nil) != c.refused {
			t.Errorf("%s: got %v", c.name, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(len(in)/10) {
			t.Errorf("%d bytes of %s took %d more", len(in), c.name, allocated)
		}
	}
}
