package schema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func mustCompile(t *testing.T, raw string) *Schema {
	t.Helper()
	s, err := Compile([]byte(raw))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (want == "") != (err == nil) || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestCheck(t *testing.T) {
	const lookahead = `"pattern":"^(?!a)"`
	for _, c := range []struct{ name, schema, value, want string }{
		{"place", `{"properties":{"a":{"items":{"type":"string"}}}}`, `{"a":["x",1]}`, "a.1: got number, want string"},
		{"missing", `{"required":["a"]}`, `{}`, "missing property 'a'"},
		{"unknown", `{"properties":{"a":{},"b":{}},"additionalProperties":false}`, `{"c":1}`, "unknown property 'c' (known are 'a', 'b')"},
		{"union", `{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, "one of these: (missing property 'a') or (missing property 'b')"},
		{"two match", `{"oneOf":[{},{}]}`, `1`, "0, 1 matched"},
		{"exact", `{"maximum":9007199254740992}`, `9007199254740993`, "got 9007199254740993, want at most 9007199254740992"},
		{"whole", `{"type":"integer","multipleOf":0.1}`, `3.0`, ""},
		{"case", `{"properties":{"o":{"properties":{"path":{}}}}}`, `{"o":{"path":1,"PATH":2}}`, `"PATH" must be spelled "path"`},
		{"both cases declared", `{"anyOf":[{"properties":{"n":{}}},{"properties":{"N":{}}}]}`, `{"N":1}`, ""},
		{"case declared elsewhere", `{"properties":{"path":{},"o":{"properties":{"Path":{}}}}}`, `{"path":1,"Path":2}`, `"Path" must be spelled "path"`},
		{"each case in its place", `{"properties":{"path":{},"o":{"properties":{"Path":{}}}},"not":false}`, `{"path":1,"o":{"Path":2}}`, ""},
		{"both cases, one level down", `{"oneOf":[{"properties":{"o":{"properties":{"n":{}},"required":["n"]}}},{"properties":{"o":{"properties":{"N":{}}}}}]}`, `{"o":{"N":1}}`, ""},
		{"nullable", `{"properties":{"a":{"type":"string","enum":["x"],"nullable":true},"b":{"type":["integer"],"nullable":true}}}`, `{"a":null,"b":null}`, ""},
		{"nullable keeps its type", `{"type":"string","nullable":true}`, `1`, "got number"},
		{"nullable as data", `{"const":{"type":"string","nullable":true}}`, `{"type":"string","nullable":true}`, ""},
		{"unicode spaces", `{"pattern":"^a\\s[b\\s-]+$"}`, `"a\u00a0b\u3000-"`, ""},
		{"unicode spaces only", `{"pattern":"^\\[\\s$"}`, `"[b"`, `does not match the pattern ^\[\s$`},
		{"free keys", `{"additionalProperties":{"type":"string"}}`, `{"proxy":"a","PROXY":"b"}`, ""},
		{"old format", `{"$schema":"http://json-schema.org/draft-07/schema#","format":"uri"}`, `"a b"`, ""},
		{"unicode escape", `{"pattern":"^[\\u0041-\\u005a]\\\\u0041$"}`, `"B\\u0041"`, ""},
		{"unicode escape fails", `{"pattern":"^[\\u0041-\\u005a]$"}`, `"b"`, "does not match"},
		{"surrogates", `{"pattern":"^\\ud83d\\ude00$"}`, `"😀"`, ""},
		{"lookahead keeps the rest", `{"type":"string",` + lookahead + `}`, `1`, "want string"},
		{"lookahead under not", `{"not":{` + lookahead + `}}`, `"a"`, ""},
		{"lookahead under oneOf", `{"oneOf":[{` + lookahead + `},{"const":"a"}]}`, `"a"`, ""},
		{"lookahead on keys", `{"patternProperties":{"^(?!a)":{"type":"null"}}}`, `{"a":1}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			doc, err := Parse([]byte(c.value))
			if err != nil {
				t.Fatal(err)
			}
			wantError(t, mustCompile(t, c.schema).Check(doc), c.want)
		})
	}
}

func TestFormsEnforceFormats(t *testing.T) {
	s, err := CompileForm([]byte(`{"format":"email"}`))
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, s.Validate([]byte(`"nobody"`)), "not valid email")
}

func TestEnormousNumbersAreRefused(t *testing.T) {
	for _, number := range []string{"1e999999999", "1e-999999999", "1e99999999999999999999", strings.Repeat("7", 1<<20)} {
		_, err := Compile([]byte(`{"maximum":` + number + `}`))
		wantError(t, err, "out of range")
		wantError(t, mustCompile(t, `{"multipleOf":3}`).Validate([]byte(number)), "out of range")
	}
}

func TestExponentialWorkIsRefused(t *testing.T) {
	defs := `"d40":{"type":"null"}`
	for i := range 40 {
		defs += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for _, raw := range []string{`{"$ref":"#/$defs/d0","$defs":{` + defs + `}}`, `{"allOf":[{"$ref":"#"}]}`} {
		_, err := Compile([]byte(raw))
		wantError(t, err, "too complex")
	}

	s := mustCompile(t, `{"type":"array","oneOf":[{"items":{"$ref":"#"},"maxItems":0},{"items":{"$ref":"#"},"minItems":1}]}`)
	nested := func(n int) []byte { return []byte(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	wantError(t, s.Validate(nested(8)), "")
	wantError(t, s.Validate(nested(60)), "too complex")
}

func TestAnEnormousSchemaIsRefused(t *testing.T) {
	_, err := Compile([]byte(`{"anyOf":[` + strings.Repeat("{},", maxParts) + `true]}`))
	wantError(t, err, "too large")
}

func TestReferencesAreNeverLoaded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "s.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, url := range []string{server.URL, "file://" + filepath.ToSlash(file)} {
		for _, keyword := range []string{"$ref", "$schema"} {
			if _, err := Compile(fmt.Appendf(nil, "{%q:%q}", keyword, url)); err == nil {
				t.Errorf("%s %s compiled", keyword, url)
			}
		}
	}
}

func TestExplanationsStayShort(t *testing.T) {
	item := `"` + strings.Repeat("x", 1000) + `"`
	err := mustCompile(t, `{"items":{"pattern":"^y"}}`).Validate([]byte("[" + strings.Repeat(item+",", 2000) + item + "]"))
	wantError(t, err, "pattern ^y; and more")
	if n := len(err.Error()); n > 2000 {
		t.Errorf("the error has %d bytes", n)
	}
}
