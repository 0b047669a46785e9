package jsonx

import "testing"

func TestWithMember(t *testing.T) {
	for object, want := range map[string]string{
		``:                           `{"k":true}`,
		`null`:                       `{"k":true}`,
		`[1]`:                        `{"k":true}`,
		` { } `:                      `{"k":true}`,
		`{"k":1,"a":1.0,"\u006b":2}`: `{"a":1.0,"k":true}`,
		`{"a\"b": {"k": 1e400}}`:     `{"a\"b":{"k": 1e400},"k":true}`,
	} {
		if got := WithMember([]byte(object), "k", []byte("true")); string(got) != want {
			t.Errorf("%s became %s, want %s", object, got, want)
		}
	}
}

func TestObjectAndArray(t *testing.T) {
	got := Object([]Member{
		{"empty", Object(nil)},
		{"items", Array([][]byte{Quote("{"), Array[[]byte](nil)})},
	})
	if want := `{"empty":{},"items":["{",[]]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
