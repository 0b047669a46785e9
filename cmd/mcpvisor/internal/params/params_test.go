package params

import (
	"strings"
	"testing"
)

const sample = `{"properties":{
	"text":{"type":"string"}, "n":{"type":"integer"}, "x":{"type":"number"}, "on":{"type":"boolean"},
	"tags":{"type":"array","items":{"type":"string"}}, "ids":{"type":"array","items":{"type":"integer"}},
	"where":{"$ref":"#/$defs/place"}, "limit":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"name":{"type":["string","null"]}, "body":{"type":["string","object"]}, "level":{"enum":[1,"2"]},
	"loop":{"$ref":"#/$defs/loop"}, "free":true},
	"$defs":{"place":{"type":"object"},"loop":{"anyOf":[{"$ref":"#/$defs/loop"},{"$ref":"#/$defs/loop"}]}}}`

func TestParseTypesValuesFromTheSchema(t *testing.T) {
	for words, want := range map[string]string{
		`text=007|n=9007199254740993|x=1.10|on=true`: `{"text":"007","n":9007199254740993,"x":1.10,"on":true}`,
		`text=|name=null`:                      `{"text":"","name":"null"}`,
		`text=a=b:=c`:                          `{"text":"a=b:=c"}`,
		`text={"a":1}|body={"a":1}`:            `{"text":"{\"a\":1}","body":{"a":1}}`,
		`tags=1|tags=a,b|ids=[1,2]|ids=3`:      `{"tags":["1","a,b"],"ids":[1,2,3]}`,
		`tags=[id].tsx`:                        `{"tags":["[id].tsx"]}`,
		`where={"a":1}|limit=null`:             `{"where":{"a":1},"limit":null}`,
		`level=2`:                              `{"level":"2"}`,
		`level=1|free=3|loop=word`:             `{"level":1,"free":3,"loop":"word"}`,
		`name:=null|undeclared:=[1]`:           `{"name":null,"undeclared":[1]}`,
		` {"n": 1e400, "anything": "at all"} `: `{"n": 1e400, "anything": "at all"}`,
	} {
		if got, err := Parse([]byte(sample), strings.Split(words, "|")); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", words, got, err, want)
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for words, want := range map[string]string{
		`n=1,000`:       `"n": "1,000" is not a whole number`,
		`on=yes`:        `true or false`,
		`ids=[1,`:       `"ids"`,
		`text=a|text=b`: `given twice`,
		`txet=a`:        `unknown argument "txet"`,
		`hello`:         `not key=value`,
		`text:=word`:    `must be JSON`,
		`{text:1}`:      `not JSON`,
		`{"a":1}|n=1`:   `one quoted JSON object`,
		"text=\xff":     `not UTF-8`,
	} {
		if got, err := Parse([]byte(sample), strings.Split(words, "|")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want an error with %s", words, got, err, want)
		}
	}
}

func TestAnOpenSchemaTakesAnyKey(t *testing.T) {
	for _, schema := range []string{`{"type":"object"}`, `{"properties":{"a":{}},"additionalProperties":true}`, `broken`} {
		if got, err := Parse([]byte(schema), []string{"b=1", "c=one"}); err != nil || string(got) != `{"b":1,"c":"one"}` {
			t.Errorf("%s: got %s, %v", schema, got, err)
		}
	}
}
