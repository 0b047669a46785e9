package wire

import (
	"fmt"
	"testing"
)

func TestArgumentsAreMirroredInHeaders(t *testing.T) {
	m, err := ReadMirrored([]byte(`{"properties":{
		"x-mcp-header":{"type":"string","default":{"x-mcp-header":"Data"}},
		"a":{"type":"string","x-mcp-header":"A"}, "absent":{"type":"boolean","x-mcp-header":"Absent"},
		"in":{"properties":{"n":{"type":"integer","x-mcp-header":"N"},"s":{"type":"string","x-mcp-header":"S"}}}}}`))
	got := fmt.Sprint(m.Headers([]byte(`{"a":"plain","absent":null,"in":{"n":-7,"s":"a\r\nb"}}`)))
	if want := "map[Mcp-Param-A:[plain] Mcp-Param-N:[-7] Mcp-Param-S:[=?base64?YQ0KYg==?=]]"; err != nil || got != want {
		t.Errorf("headers = %s, %v", got, err)
	}
}

func TestBadMarksAreRefused(t *testing.T) {
	for _, schema := range []string{
		`{"type":"string","x-mcp-header":"Root"}`,
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`,
		`{"properties":{"a":{"type":"string","x-mcp-header":"A B"}}}`,
		`{"properties":{"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}}}`,
		`{"anyOf":[{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}]}`,
	} {
		if _, err := ReadMirrored([]byte(schema)); err == nil {
			t.Errorf("%s was accepted", schema)
		}
	}
}
