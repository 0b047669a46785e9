package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestYAMLValuesStayAsWritten(t *testing.T) {
	s := load(t, testLoader, []byte(`# no file name says that this is YAML
---
mcpServers:
  s:
    command: x
    args: [no, 1.10, 0x1F, 1_000, 007, 2026-01-02, 1e3, 12345678901234567890123]
    env: {GONE: ~, 8080: port}
    lazy: On
    command: y
---
`))[0]
	equal(t, fields(s), `Command=y Args=["no" "1.10" "0x1F" "1_000" "007" "2026-01-02" "1e3" "12345678901234567890123"] `+
		`Env=map["8080":"port"] Lazy=true Warnings=["\"command\" is given twice: the last one counts"]`)
}

func TestBadYAML(t *testing.T) {
	bomb := "a0: &a0 [x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range [][2]string{
		{"a:\n\tb: hunter2", "a.yaml:2:1: indent with spaces"},
		{"a: 1\nb: @hunter2", "a.yaml:2:4: indent with spaces, not tabs, and put quotes"},
		{"a: 1\nb: *hunter2", "a.yaml:2:4: an alias names no anchor"},
		{"a: 1\nb: !hunter2 x", "a.yaml:2:4: this tag cannot be read"},
		{"a: 1\nb: hunter2: x", "a.yaml:2:11: "},
		{"a: 1\nb: \"C:\\hunter2\"", "a backslash"},
		{"a: 1\nb: {{hunter2}}", "a.yaml:2:5: a key must be a string"},
		{"a: 1\nb: hunter2\x01", "a.yaml:2:"},
		{"a: 1\n---\nb: 2", "a.yaml:2:1: a second document"},
		{"a: {<<: hunter2}", "<< must name a mapping"},
		{"a:\u00a0hunter2\nb: 1", "a.yaml:1:3: a plain space belongs here"},
		{"```yaml\na: 1\n```", "Markdown fence"},
		{"- hunter2", "the top level must be"},
		{"# nothing yet", "empty"},
		{"a: &a [*a]", "a.yaml:1:"},
		{"a: &a {<<: *a}", "a.yaml:1:"},
		{bomb, "aliases make the file larger"},
	} {
		_, err := Parse(write(t, t.TempDir(), "a.yaml", c[0]))
		fails(t, err, c[1])
	}
}

func TestACapitalisedBooleanStaysAsWrittenInText(t *testing.T) {
	s := load(t, testLoader, []byte(`mcpServers:
  s:
    command: [x, TRUE]
    args: [--cache, False]
    env: {DEBUG: True}
    input: {debug: True}
    lazy: True
`))[0]
	equal(t, fmt.Sprint(s.Args, s.Env, s.Lazy), "[TRUE --cache False] map[DEBUG:True] true")
	equal(t, string(s.Input), `{"debug":true}`)
}

func TestYesAndNoMeanTheSameAsTrueAndFalse(t *testing.T) {
	words := strings.NewReplacer("true", "yes", "false", "Off")
	for _, file := range []string{
		"mcpServers: {s: {command: x, tools: {drop: false}}}",
		"mcpServers: {s: {command: x, tools: {read: true}}}",
		"mcpServers: {s: {command: x, tools: {drop: {enabled: false}}}}",
		"mcpServers: {s: {command: x}}\ntools: {s_drop: false}",
		"mcpServers: {s: {command: x, inheritEnv: true, startup: false, proxy: true}}",
		"mcpServers: {s: {command: x, inheritEnv: false}}",
		"mcpServers: {s: {url: 'https://h', oauth: {resource: false}}}",
	} {
		equal(t, describe(load(t, testLoader, []byte(words.Replace(file)))), describe(load(t, testLoader, []byte(file))))
	}
}

func TestAnAnchoredTemplateIsNoServer(t *testing.T) {
	servers := load(t, testLoader, []byte(`x-node: &node
  command: npx
mcpServers:
  s: {<<: *node, args: [db]}
`))
	equal(t, describe(servers), `s: Command=npx Args=["db"]`)
}
