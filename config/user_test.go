package config

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEachFieldThatReachesAServerTakesTheUser(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "/bin/${user.id}"}`:                                      `Command=/bin/ann`,
		`{"command": "x --db '${user.id} db'"}`:                               `Command=x Args=["--db" "ann db"]`,
		`{"command": "x", "args": ["${UNSET:-${user.id}}", "${user.id:-b}"]}`: `Command=x Args=["ann" "ann"]`,
		`{"command": "x", "env": {"K": "${TOKEN}/${user.id}"}}`:               `Command=x Env=map["K":"t0ken/ann"]`,
		`{"command": "x", "cwd": "~/${user.id}"}`:                             `Command=x Cwd=` + filepath.FromSlash("/home/u/ann"),
		`{"command": "x", "input": {"who": ["${user.id}"]}}`:                  `Command=x Input={"who":["ann"]}`,
		`{"url": "https://${user.id}.example/${user.id}"}`:                    `URL=https://ann.example/ann`,
		`{"url": "https://x", "headers": {"U": "${user.id}"}}`:                `URL=https://x Headers=map["U":"ann"]`,
		`{"url": "https://x", "oauth": {"clientId": "${user.id}", "clientSecret": "${user.id}", "scopes": "${user.id}",
			"issuer": "https://${user.id}.example", "authorizationParams": {"login_hint": "${user.id}"}}}`: `URL=https://x ` +
			`ClientID=ann ClientSecret=ann Scopes=["ann"] Issuer=https://ann.example AuthorizationParams=map["login_hint":"ann"]`,
	} {
		s := load(t, testLoader, wrap(entry))[0]
		before := fields(s)
		equal(t, fields(s.ForUser("ann")), want)
		equal(t, fields(s), before)
		if !s.PerUser() || s.ForUser("ann").PerUser() || s.Validate() != nil {
			t.Errorf("%s: PerUser is %v, and Validate gives %v", entry, s.PerUser(), s.Validate())
		}
	}
}

func TestEverySourceTakesTheUser(t *testing.T) {
	sources := []any{
		Server{Name: "s", Command: "x", Args: []string{"${user.id}"}},
		map[string]any{"s": map[string]any{"command": "x ${user.id}"}},
		[]byte("[mcp_servers.s]\ncommand = 'x'\nargs = ['${user.id}']"),
		[]byte("mcpServers:\n  s:\n    command: x\n    args:\n      - ${user.id}"),
		wrap(`{"command": "x", "args": ["${user.id}"]}`),
	}
	for _, d := range dialects {
		loader := testLoader
		loader.Dialect = d.name
		for _, source := range sources {
			equal(t, fields(load(t, loader, source)[0].ForUser("ann")), `Command=x Args=["ann"]`)
		}
	}
}

func TestAUseOfTheUserThatCannotWorkIsAProblem(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "vars", "K=${user.id}")
	for keys, want := range map[string]string{
		`"env": {"K": "${file:/keys/${user.id}}"}`:       `"env.K" cannot use ${user.id} in the name of a file`,
		`"env": {"K": "{file:/keys/${user.id}}"}`:        `"env.K" cannot use ${user.id} in the name of a file`,
		`"envFile": "${user.id}.env"`:                    `"envFile" cannot use ${user.id} in the name of a file`,
		`"env": {"K": "${TOKEN_${user.id}}"}`:            `in the name of a variable`,
		`"env": {"K": "${input:${user.id}}"}`:            `in the name of a variable or input`,
		`"env_http_headers": {"K": "TOKEN_${user.id}"}`:  `in the name of a variable`,
		`"envFile": "vars"`:                              `"envFile" takes a value that holds ${user.id}`,
		`"args": ["${file:vars}"]`:                       `"args" takes a value that holds ${user.id}`,
		`"args": ["${HOLDS}"]`:                           `"args" takes a value that holds ${user.id}`,
		`"args": ["$${user.id}"]`:                        `"args" cannot hold ${user.id} as text`,
		`"prefix": "${user.id}"`:                         `"prefix" cannot use ${user.id}`,
		`"allowTools": ["${user.id}_*"]`:                 `"allowTools" cannot use ${user.id}`,
		`"tools": {"${user.id}": false}`:                 `"denyTools" cannot use ${user.id}`,
		`"inheritEnv": ["${user.id}"]`:                   `"inheritEnv" cannot use ${user.id}`,
		`"env": {"${user.id}": "v"}`:                     `a name in "env" cannot use ${user.id}`,
		`"shared": true, "args": ["--db", "${user.id}"]`: `"shared" asks for one instance`,
	} {
		file := write(t, dir, "mcp.json", `{"mcpServers": {"a": {"command": "x", `+keys+`}, "b": {"command": "x"}}}`)
		servers := load(t, Loader{Env: envOf("HOLDS", "${user.id}")}, file)
		fails(t, servers[0].Validate(), want)
		if err := servers[1].Validate(); err != nil {
			t.Errorf("%s fails another server: %v", keys, err)
		}
	}
	fails(t, Server{Name: "s", Command: "x", Prefix: "${user.id}"}.Validate(), `"prefix" cannot use`)
	fails(t, Server{Name: "s", URL: "http://x:${user.id}"}.Validate(), `"url" is not a valid URL`)
}

func TestAURLWithTheUserInItsHostIsStillAURL(t *testing.T) {
	const servers = `"mcpServers": {"s": {"url": "https://${user.id}.example/sse"}}}`
	equal(t, string(load(t, testLoader, []byte("{"+servers))[0].WithDefaults().Transport), "sse")
	for rule, blocked := range map[string]bool{
		`"deniedMcpServers": [{"serverUrl": "https://*.example"}]`:        true,
		`"allowedMcpServers": [{"serverUrl": "https://*.example"}]`:       false,
		`"allowedMcpServers": [{"serverUrl": "https://default.example"}]`: true,
	} {
		if s := load(t, testLoader, []byte("{"+rule+","+servers))[0]; s.Disabled != blocked {
			t.Errorf("%s gives %s", rule, fields(s))
		}
	}
}

func TestAnEntryWithoutTheUserCostsNothing(t *testing.T) {
	s := Server{Command: "x", Args: []string{"a"}, Env: map[string]string{"K": "v"}, Input: json.RawMessage(`{}`)}
	if allocations := testing.AllocsPerRun(10, func() { s = s.ForUser("Ann") }); allocations > 0 {
		t.Errorf("ForUser allocates %v times", allocations)
	}
}

// Users' files are named after these words, so they must stay as they are.
func TestTheWordsOfIDs(t *testing.T) {
	for id, want := range map[string]string{
		"":                                     "default",
		"ann_2":                                "ann_2",
		"0b9e6a4c-51f2-4c1e-9d0a-7e3f5a6b8c90": "0b9e6a4c-51f2-4c1e-9d0a-7e3f5a6b8c90",
		"default":                              "default--37a8eec1ce19687d132fe29051dca629",
		"nul":                                  "nul--99e6242759016035192f8efe5f53878a",
		"Ann@example.com":                      "ann-example-com--e3535a54578d4c128096dade6ba3a794",
		"../..":                                "user--0cfd1c96cbc0c0e025888750a8b75d7d",
		"a--b":                                 "a-b--90827a2e56361a8fd77208d8b32b17de",
		"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa": "aaaaaaaaaaaaaaaaaaaaaaaa--c0f8bd4dbc2b0c03107c1c37913f2a75",
	} {
		equal(t, userWord(id), want)
	}
}

func FuzzUserWord(f *testing.F) {
	for _, id := range []string{"", "ann", "Ann", "default", "nul", "COM1.txt", "..", "-rf", "a\r\nb", `"\`, "\xff", "K", "${user.id}", strings.Repeat("a-", 99)} {
		f.Add(id, userWord(id))
		f.Add(id, strings.ToLower(id))
	}
	harmless := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	entry := Server{Name: "s", URL: "https://${user.id}.example/", Headers: map[string]string{"U": userVariable}, Input: json.RawMessage(`"${user.id}"`)}
	f.Fuzz(func(t *testing.T, id, other string) {
		word := userWord(id)
		if !harmless.MatchString(word) || windowsDevice().MatchString(word) || !filepath.IsLocal(word) || url.PathEscape(word) != word {
			t.Errorf("%q gives %q", id, word)
		}
		for _, rival := range []string{other, word, ""} {
			if rival != id && strings.EqualFold(userWord(rival), word) {
				t.Errorf("%q and %q both give %q", id, rival, word)
			}
		}
		s := entry.ForUser(id)
		equal(t, fmt.Sprint(s.Validate(), " ", string(s.Input)), fmt.Sprintf("<nil> %q", word))
	})
}
