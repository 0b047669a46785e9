package config

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	base := wrap(`{"command": "x", "args": ["a"], "env": {"A": "1", "B": "2"}, "denyTools": ["d"]}`)
	const kept = `s: Command=x Args=["a"] Env=map["A":"1" "B":"2"] `
	for name, c := range map[string]struct {
		sources []any
		want    string
	}{
		"replaced":              {[]any{base, wrap(`{"url": "http://h"}`)}, `s: URL=http://h`},
		"replaced by a value":   {[]any{wrap(`{"command": "${UNSET}", "disabled": true}`), Server{Name: "s", Command: "y"}}, `s: Command=y`},
		"disabled":              {[]any{base, wrap(`{"disabled": true}`)}, kept + `Disabled=true Deny=["d"]`},
		"disabled, no wrapper":  {[]any{base, []byte(`{"s": {"enabled": false}, "other": {"enabled": false}}`)}, kept + `Disabled=true Deny=["d"]`},
		"enabled again":         {[]any{base, wrap(`{"disabled": true}`), wrap(`{"enabled": true}`)}, kept + `Deny=["d"]`},
		"amended":               {[]any{base, wrap(`{"args": ["b"], "env": {"A": null, "C": "3"}, "denyTools": ["e"]}`)}, `s: Command=x Args=["b"] Env=map["B":"2" "C":"3"] Deny=["d" "e"]`},
		"header in other case":  {[]any{Server{Name: "s", URL: "http://h", Headers: map[string]string{"K": "1"}}, wrap(`{"headers": {"k": "2"}}`)}, `s: URL=http://h Headers=map["k":"2"]`},
		"spaced path stays one": {[]any{wrap(`{"command": "/a b/x", "args": ["a"]}`), wrap(`{"args": ["b"]}`)}, `s: Command=/a b/x Args=["b"]`},
		"switch comes first":    {[]any{[]byte(`{"disabledMcpjsonServers": ["s"]}`), wrap(`{"command": "x", "enabled": true}`)}, `s: Command=x Disabled=true`},
		"allowlist of a host":   {[]any{[]byte(`{"mcp": {"allowed": []}}`), wrap(`{"command": "x"}`), Server{Name: "t", Command: "y"}}, "s: Command=x Disabled=true\nt: Command=y"},
		"tool patterns":         {[]any{[]byte(`{"tools": {"*_drop": false, "t_*": false, "s?x": false}}`), wrap(`{"command": "x"}`)}, `s: Command=x Deny=["*_drop" "drop" "x"]`},
		"longer pattern is off": {[]any{[]byte(`{"tools": {"s_*": false}, "permission": {"*": "ask"}}`), wrap(`{"command": "x"}`)}, `s: Command=x Deny=["*"]`},
		"longer pattern is on":  {[]any{[]byte(`{"tools": {"*": false, "s_*": true}}`), wrap(`{"command": "x"}`)}, `s: Command=x`},
		"tools of the host":     {[]any{[]byte(`{"tools": {"bash": false}}`), []byte(`{"$schema": "gemini", "tools": {"sandbox": false}}`), []Server{{Name: "bash", Command: "x"}, {Name: "sandbox", Command: "x"}}}, "bash: Command=x\nsandbox: Command=x"},
		"tools by server name":  {[]any{[]byte(`{"tools": {"s": false}}`), wrap(`{"command": "x"}`)}, `s: Command=x Deny=["*"]`},
		"values are literal":    {[]any{map[string]any{"s": map[string]any{"command": "~/x", "args": []string{"${TOKEN}"}}}, map[string]Server{"a": {Command: "${TOKEN}"}}}, "a: Command=${TOKEN}\n" + `s: Command=~/x Args=["${TOKEN}"]`},
	} {
		t.Run(name, func(t *testing.T) { equal(t, describe(load(t, testLoader, c.sources...)), c.want) })
	}

	t.Run("a misspelt command does not leave the earlier one to run", func(t *testing.T) {
		fails(t, load(t, testLoader, base, wrap(`{"comand": "y"}`))[0].Validate(), `needs a "command"`)
	})
}

func TestInMemory(t *testing.T) {
	l := Loader{Env: envOf(), InMemory: []string{"bare", "off", "replaced", "value"}}
	servers := load(t, l, []byte(`{"mcpServers": {
		"off": {"disabled": true},
		"replaced": {"type": "http", "url": "${UNSET}", "headers": {"K": "${UNSET}"}, "args": ["a"], "input": [1], "lazy": true}
	}}`), Server{Name: "value", Command: "x", Prefix: "p"})
	equal(t, describe(servers), `bare: Transport=in-memory
off: Transport=in-memory Disabled=true
replaced: Transport=in-memory Args=["a"] Input=[1] Lazy=true
value: Transport=in-memory Prefix=p`)
}

func TestParsedServersCanBeRegisteredLater(t *testing.T) {
	parsed := load(t, testLoader, wrap(`{"type": "in-memory"}`))
	fails(t, parsed[0].Validate(), "no server is registered")
	equal(t, describe(load(t, Loader{InMemory: []string{"s"}}, parsed)), "s: Transport=in-memory")
}

func TestGoValuesAreCopied(t *testing.T) {
	original := Server{Name: "s"}
	eachField(reflect.ValueOf(&original).Elem(), func(name string, v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(reflect.ValueOf("K"), reflect.Zero(v.Type().Elem()))
		}
	})
	loaded := reflect.ValueOf(load(t, testLoader, []Server{original})[0])
	shared := map[uintptr]bool{}
	for _, server := range []reflect.Value{reflect.ValueOf(original), loaded} {
		eachField(server, func(name string, v reflect.Value) {
			if (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && !v.IsNil() {
				if shared[v.Pointer()] {
					t.Errorf("%s is shared with the caller", name)
				}
				shared[v.Pointer()] = true
			}
		})
	}
}

func TestWhatIsAServer(t *testing.T) {
	for _, c := range [][2]string{
		{`{}`, ""},
		{`{"mcpServers": null, "theme": {"name": "dark"}, "mcp": true}`, ""},
		{`{"mcp": {"excluded": []}}`, ""},
		{`{"auth": {"url": "http://h"}, "audit": {"command": "x"}, "gateway": {"url": "http://h"}, "authorization": {"url": "http://h"}}`, ""},
		{`{"lspServers": {"go": {"command": "gopls"}}}`, ""},
		{`{"mcpServers": {"//": "a note", "auth": {"command": "x"}, "transport": {"command": "x"}}}`, "auth transport"},
		{`{"servers": {"command": "x"}, "mcp": {"url": "http://h"}}`, "mcp servers"},
		{`{"mcp.servers": {"b": {"command": "x"}}, "servers": [{"name": "a", "command": "x"}]}`, "a b"},
		{"# Codex\n[mcp_servers.a]\ncommand = 'x'", "a"},
	} {
		var names []string
		for _, s := range load(t, testLoader, []byte(c[0])) {
			names = append(names, s.Name)
		}
		equal(t, strings.Join(names, " "), c[1])
	}
	if servers := load(t, testLoader, write(t, t.TempDir(), "settings.json", `{"statusLine": {"command": "x"}}`)); len(servers) > 0 {
		t.Errorf("a settings file gave %v", servers)
	}
}

func TestRefusedSources(t *testing.T) {
	for _, c := range []struct {
		source any
		want   string
	}{
		{nil, "not <nil>"},
		{&Server{}, "not *config.Server"},
		{Server{Command: "x"}, "no name"},
		{map[string]any{"mcpServers": map[string]Server{}}, "cannot hold Server values"},
		{map[string]any{"a": func() {}}, "unsupported type"},
		{`{"k": "hunter2"}`, "pass the text itself as []byte"},
		{[]byte(nil), "empty"},
		{[]byte("\uFEFF \r\n// nothing yet\n"), "empty"},
		{[]byte("# nothing yet\n"), "empty"},
		{[]byte(`null`), "must be an object"},
		{[]byte(`[{"command": "x"}]`), "must be an object"},
		{[]byte(`{"mcpServers": "hunter2"}`), `"mcpServers" must be an object`},
		{[]byte(`{"mcpServers": {"": {"command": "x"}}}`), "no name"},
		{[]byte(`{"mcpServers": {"command": "x"}}`), "no name"},
		{[]byte(`{"command": "x"}`), "no name"},
		{[]byte(`{"mcpServer": {"s": {"command": "x"}}}`), `did you mean "mcpServers"`},
		{[]byte(`{"disabledMcpServers": {"s": true}}`), "list of server names"},
		{make([]byte, maxFileBytes+1), "16 MiB"},
		{[]byte(`{"a":` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth) + "}"), "nested"},
		{[]byte(strings.Repeat(`{"a":`, 50_000)), "nested"},
		{[]byte("a=" + strings.Repeat("[", 50_000)), "nested"},
		{[]byte("a=" + strings.Repeat("[", 200) + strings.Repeat("]", 200)), "nested"},
		{[]byte("a=" + strings.Repeat("{a=", 200) + "1" + strings.Repeat("}", 200)), "nested"},
		{[]byte("[a" + strings.Repeat(".a", 50_000) + "]"), "nested"},
	} {
		_, err := Parse(c.source)
		fails(t, err, c.want)
	}
	if _, err := Parse("no-such.json"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want ErrNotExist", err)
	}
}

func TestSyntaxErrorsGiveThePlaceAndNoText(t *testing.T) {
	for _, c := range [][3]string{
		{"a.json", "{\r\n  /* é */ \"k\": hunter2\r\n}", "a.json:2:16: expected a value"},
		{"a.json", "{\"a\": \"hunter2\"\n \"b\": 1}", "a.json:2:2: expected a comma"},
		{"a.json", `{"a": "C:\Users"}`, "a.json:1:11: a backslash"},
		{"a.json", `{“a”: 1}`, "a.json:1:2: expected a key in straight double quotes (is this a curly quote"},
		{"a.json", `"mcpServers": {}`, "a.json:1:13: text follows the top-level value"},
		{"a.json", "{\"a\": {\n\"k\": \"hunter2", "a.json:2:14: the text ends early"},
		{"a.json", "{\n\"k\": \"caf\xe9\"}", "a.json:2:10: the text is not UTF-8"},
		{"a.json", "{\x00}\x00", "a.json:1:2: the text is not UTF-8"},
		{"a.json", "```json\n{}\n```", "a.json:1:1: expected a value; a string needs straight double quotes (is this a Markdown fence?)"},
		{"a.toml", "k =\u00a0'a'", "no-break space"},
		{"a.toml", "k = 1\rj = 2\r", "carriage return"},
		{"a.toml", "[a]\nk = hunter2", "a.toml:2:5: "},
		{"a.toml", "k = 'a' hunter2", "a.toml:1:9: expected newline"},
		{"a.toml", "k = \"C:\\hunter2\"", "a backslash"},
		{"a.toml", "k = 1\nk = 'hunter2'", "a.toml:2:1: this key or table is already defined"},
		{"a.toml", "[a]\n[a]", "a.toml:2:2: this key or table is already defined"},
		{"a.toml", "a = 1\n[a.b]", "a.toml:2:2: this key or table is already defined"},
		{"a.toml", "a = [1,\n", "a.toml:1:8: array is incomplete"},
	} {
		_, err := Parse(write(t, t.TempDir(), c[0], c[1]))
		fails(t, err, c[2])
		if _, ok := errors.AsType[*SyntaxError](err); !ok || strings.Contains(err.Error(), "'h'") {
			t.Errorf("got %v, want a SyntaxError that quotes nothing", err)
		}
	}
}

func TestExpansionIsBounded(t *testing.T) {
	l := Loader{Env: envOf("BIG", strings.Repeat("x", maxExpandedBytes/4))}
	s := load(t, l, wrap(`{"command": "x", "args": [`+strings.Repeat(`"${BIG}",`, 100)+`]}`))[0]
	fails(t, s.Validate(), "past the limit of 64 MiB")
}

func TestSection(t *testing.T) {
	type auth struct {
		Issuer string `json:"issuer"`
		Skew   int64  `json:"skew"`
	}
	var got auth
	found, err := testLoader.Section("auth", &got,
		[]byte(`{"auth": {"issuer": "${UNSET}", "old": 1}}`),
		[]byte("[auth]\nissuer = '${TOKEN} $TOKEN'\nskew = 9007199254740993"),
		Server{Name: "s"}, []byte(`{"audio": {}}`))
	equal(t, fmt.Sprint(found, err, got), "true <nil> {t0ken $TOKEN 9007199254740993}")

	found, err = testLoader.Section("audit", &got, []byte(`{"audio": {}}`))
	equal(t, fmt.Sprint(found, err), "false <nil>")

	for _, c := range [][3]string{
		{"auth", `{"auth": {"issuer": "${UNSET}"}}`, "UNSET"},
		{"auth", `{"auth": {"issuer": "${ hunter2 }"}}`, "starts no variable"},
		{"auth", `{"auth": {"isuer": "hunter2"}}`, `unknown field "isuer"`},
		{"auth", `{"auth": {"skew": "hunter2"}}`, `"auth.skew" cannot be this string`},
		{"auth", `{"auth": {"issuer": "a", "issuer": "b"}}`, `"auth.issuer" is given twice`},
		{"auth", `{"auth": {}, "auth": {}}`, `"auth" is given twice`},
		{"auth", `{"auth": null}`, "must not be null"},
		{"auth", `{"Auth": {}}`, `did you mean "auth"`},
		{"authorization", `{"authorisation": {}}`, `did you mean "authorization"`},
		{"auth", `{"auth": `, "line 1, column 10"},
	} {
		_, err := testLoader.Section(c[0], new(auth), []byte(c[1]))
		fails(t, err, c[2])
	}
}
