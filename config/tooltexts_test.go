package config

import (
	"fmt"
	"strings"
	"testing"
)

func toolTexts(s Server) string { return fmt.Sprintf("%q %q", s.ToolDescriptions, s.ToolExamples) }

func TestToolTextsMergeByTool(t *testing.T) {
	base := wrap(`{"command": "x",
		"toolDescriptions": {"kept": "K", "Changed.Tool": "old", "dropped": "D"},
		"toolExamples": {"kept": "one, and only one", "changed": ["old"], "dropped": ["d"], "emptied": ["e"]}}`)
	amendment := wrap(`{
		"tool_descriptions": {"Changed.Tool": "new $${x} ${TOKEN}", "dropped": null, "blank": ""},
		"tool_examples": {"changed": ["new", "newer"], "dropped": null, "emptied": []}}`)
	want := `map["Changed.Tool":"new ${x} t0ken" "blank":"" "kept":"K"] map["changed":["new" "newer"] "kept":["one, and only one"]]`

	merged := load(t, testLoader, base, amendment)[0]
	equal(t, toolTexts(merged), want)
	if merged.Validate() != nil || merged.Tools.Allow != nil || merged.Tools.Deny != nil {
		t.Errorf("describing tools must neither fail nor filter: %s", fields(merged))
	}
	equal(t, toolTexts(load(t, testLoader, base, wrap(`{"command": "y"}`))[0]), "map[] map[]")

	value := load(t, testLoader, base)[0]
	before := toolTexts(value)
	amended := load(t, testLoader, value, amendment)[0]
	equal(t, toolTexts(amended), want)
	amended.ToolExamples["kept"][0] = "overwritten"
	equal(t, toolTexts(value), before)
}

func TestBadToolTextsNameTheirKey(t *testing.T) {
	for member, want := range map[string]string{
		`"toolDescriptions": "text"`:              `"toolDescriptions" must be an object`,
		`"toolDescriptions": {"t": ["a"]}`:        `"toolDescriptions.t" must be a string`,
		`"toolDescriptions": {"t": "${user.id}"}`: `"toolDescriptions" cannot use ${user.id}`,
		`"toolExamples": ["a"]`:                   `"toolExamples" must be an object`,
		`"toolExamples": {"t": [{"a": 1}]}`:       `"toolExamples.t" must be a list of strings`,
		`"toolExamples": {"t": ["${user.id}"]}`:   `"toolExamples" cannot use ${user.id}`,
	} {
		fails(t, load(t, testLoader, wrap(`{"command": "x", `+member+`}`))[0].Validate(), want)
	}
	slip := load(t, testLoader, wrap(`{"command": "x", "toolExample": {"t": ["a"]}}`))[0]
	equal(t, strings.Join(slip.Warnings, "\n"), `unknown key "toolExample": did you mean "toolExamples"?`)
}
