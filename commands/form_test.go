package commands_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestFieldsOfOrdinaryAndOddForms(t *testing.T) {
	for form, want := range map[string]string{
		``:                  "",
		`[]`:                "",
		`{"properties":[]}`: "",
		`{"properties":{"b":{"type":"integer","minimum":1},"a":true},"required":["a"]}`:         "b: integer, at least 1; a: any value, required",
		`{"properties":{"a":{"type":"string"},"b":{},"a":{"type":"integer"}}}`:                  "a: integer; b: any value",
		`{"properties":{"a":{"$ref":"#/$defs/x~1y%20z"}},"$defs":{"x/y z":{"enum":["p","q"]}}}`: "a: p | q",
		`{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":{"$ref":"#/$defs/a"}}}`:          "a: any value",
		`{"properties":{"a":{"type":"array","items":{"anyOf":[{"const":"p","title":"P"}]}}}}`:   "a: array of p",
	} {
		var got []string
		for _, field := range (commands.Question{Schema: []byte(form)}).Fields() {
			got = append(got, field.Name+": "+field.Summary())
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s has %q, want %q", form, got, want)
		}
	}
}

func TestANumberMayBeTypedAsABrowserAllows(t *testing.T) {
	field := commands.Field{Types: []string{"number"}}
	for typed, want := range map[string]string{
		"007": "7", ".5": "0.5", "-.5": "-0.5", "-00.50": "-0.50", "00": "0", " 1e3 ": "1e3", "": "", ".": "", "-": "", "0x10": "", "1,5": "",
	} {
		if got, err := field.Value(typed); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%q is %s, %v", typed, got, err)
		}
	}
}

func faultsOf(t *testing.T, form, content string) *commands.FormError {
	t.Helper()
	err := commands.NewElicitation(commands.Question{Schema: []byte(form)}).Accept(json.RawMessage(content))
	wrong, ok := errors.AsType[*commands.FormError](err)
	if !ok {
		t.Fatalf("%s gave %v", content, err)
	}
	return wrong
}

func TestEachWrongFieldHasAnError(t *testing.T) {
	const form = `{"type":"object","additionalProperties":false,"required":["name"],"dependentRequired":{"mail":["consent"]},"properties":{
		"name":{"type":"string"},"mail":{"type":"string","format":"email"},"consent":{"type":"boolean"},"age":{"type":"integer","maximum":150},
		"tags":{"type":"array","items":{"enum":["a"]}},"fine":{"type":"string"}}}`
	wrong := faultsOf(t, form, `{"mail":"nobody","age":200,"tags":["b"],"fine":"yes","extra":1}`)
	if names := slices.Sorted(maps.Keys(wrong.Fields)); !slices.Equal(names, []string{"age", "consent", "extra", "mail", "name", "tags"}) {
		t.Errorf("the faults are %q", wrong.Fields)
	}
}

func TestALongFormHasAnErrorForEveryField(t *testing.T) {
	var properties, content []string
	for i := range 1500 {
		properties = append(properties, fmt.Sprintf(`"f%d":{"type":"integer"}`, i))
		content = append(content, fmt.Sprintf(`"f%d":"text"`, i))
	}
	wrong := faultsOf(t, `{"properties":{`+strings.Join(properties, ",")+`}}`, "{"+strings.Join(content, ",")+"}")
	if len(wrong.Fields) != len(properties) {
		t.Errorf("%d fields have an error", len(wrong.Fields))
	}
}

func TestADefaultIsFilledInBesideAFieldThatTakesAnything(t *testing.T) {
	question := commands.NewElicitation(commands.Question{Schema: []byte(`{"properties":{"a":true,"b":{"default":2}}}`)})
	if err := question.Accept(nil); err != nil || string(question.Answer().Content) != `{"b":2}` {
		t.Errorf("the answer is %s: %v", question.Answer().Content, err)
	}
}

func TestAFormErrorSurvivesJSON(t *testing.T) {
	for _, content := range []string{`{}`, `[]`} {
		wrong := faultsOf(t, `{"required":["name"]}`, content)
		back := throughJSON(t, wrong)
		if back.Error() != wrong.Error() || !maps.Equal(back.Fields, wrong.Fields) {
			t.Errorf("%q came back as %q, with %v", wrong, back, back.Fields)
		}
	}
}
