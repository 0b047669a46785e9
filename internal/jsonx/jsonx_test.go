package jsonx

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestDeepNestingIsRefused(t *testing.T) {
	var raw json.RawMessage
	if err := Unmarshal([]byte(strings.Repeat("[", 32<<20)), &raw); !errors.Is(err, errTooDeep) {
		t.Errorf("deep arrays: %v", err)
	}
	if inString := `"\"` + strings.Repeat("[", 2*maxDepth) + `"`; !Valid([]byte(inString)) {
		t.Error("brackets in a string were counted as nesting")
	}
}

func TestMembersKeepOrderAndNumbers(t *testing.T) {
	got, err := Members([]byte(`{"z":9007199254740993,"a":{}}`))
	if err != nil || len(got) != 2 || got[0].Key != "z" || string(got[0].Value) != "9007199254740993" {
		t.Errorf("Members = %s, %v", got, err)
	}
}

func TestMayHave(t *testing.T) {
	for data, want := range map[string]bool{
		`{"isError" : true}`:                     true,
		`{"a":{"isError":false},"isError":true}`: true,
		`{"isError":false}`:                      false,
		`{"text":"\"isError\":true"}`:            false,
	} {
		if got := MayHave([]byte(data), `"isError"`, "true"); got != want {
			t.Errorf("MayHave(%s) = %v", data, got)
		}
	}
}
