package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEntries(t *testing.T) {
	for _, c := range [][2]string{
		{`{"command": "npx -y 'two words'", "args": []}`, `Command=npx Args=["-y" "two words"]`},
		{`{"command": "/opt/My App/x", "args": ["a"]}`, `Command=/opt/My App/x Args=["a"]`},
		{`{"command": "\"/opt/My App/x\""}`, `Command=/opt/My App/x`},
		{`{"command": " x ${SPACED} --k=${UNSET:-c d} "}`, `Command=x Args=["a 'b" "--k=c d"]`},
		{`{"command": "${SPACED}"}`, `Command=a 'b`},
		{`{"command": "DEBUG=1 x"}`, `Command=x Env=map["DEBUG":"1"]`},
		{`{"command": ["x", "a"], "args": ["b"]}`, `Command=x Args=["a" "b"]`},
		{`{"command": "x", "args": "-y 'a b'"}`, `Command=x Args=["-y" "a b"]`},
		{`{"Command": "x", "call_timeout": "1m 30s", "lazy": "true", "cwd": null}`, `Command=x Lazy=true Call=1m30s`},
		{`{"command": "", "url": " http://h/mcp ", "transport": "Streamable_HTTP"}`, `Transport=http URL=http://h/mcp`},
		{`{"command": "x", "url": "http://h", "type": "sse"}`, `Transport=sse URL=http://h`},
		{`{"command": "x", "url": "http://h", "type": "stdio"}`, `Transport=stdio Command=x`},
		{`{"command": "x", "enabled": true, "disabled": true}`, `Command=x Disabled=true`},
		{`{"command": "x", "enabled": "${ON:-false}", "disabled": false}`, `Command=x Disabled=true`},
		{`{"command": "x", "prefix": ""}`, `Command=x NoPrefix=true`},
		{`{"command": "x", "prefix": false, "inheritEnv": true}`, `Command=x InheritEnv=["*"] NoPrefix=true`},
		{`{"command": "x", "restart": false, "limits": {"queued": 0}}`, `Command=x Policy=never Queued=-1`},
		{`{"command": "x", "tools": [{"name": "a"}], "icon": "i", "tags": [], "proxy": "http://p"}`, `Command=x`},
		{`{"command": "x", "tools": ["a*"], "denyTools": "b, c"}`, `Command=x Allow=["a*"] Deny=["b" "c"]`},
		{`{"command": "x", "tools": {"allow": ["a"], "deny": ["b"], "c": {"enabled": false}, "d": "text"}}`, `Command=x Allow=["a"] Deny=["c" "b"]`},
		{
			`{"command": "x", "args": ["${NESTED}", "${EMPTY}", "${EMPTY:-d}", "${A:-${TOKEN}}", "$${TOKEN}", "$$", "${f%.txt}", "{\"k\":\"${TOKEN}\"}"]}`,
			`Command=x Args=["${TOKEN}" "" "d" "t0ken" "${TOKEN}" "$$" "${f%.txt}" "{\"k\":\"t0ken\"}"]`,
		},
	} {
		equal(t, fields(load(t, testLoader, wrap(c[0]))[0]), c[1])
	}
}

func TestABadEntryFailsOnlyItsServer(t *testing.T) {
	for _, c := range [][2]string{
		{`"hunter2"`, `must be an object`},
		{`null`, `must be an object`},
		{`{}`, `needs a "command" or a "url"`},
		{`{"command": 5}`, `"command" must be a string`},
		{`{"command": "x hunter2 | y"}`, `"command" has an open quote or needs a shell`},
		{`{"command": "x 'hunter2"}`, `"command" has an open quote`},
		{`{"command": "x", "url": "http://hunter2@h"}`, `both a "command" and a "url"`},
		{`{"command": "x", "args": [{"k": "hunter2"}]}`, `"args" must be a list of strings`},
		{`{"command": "x", "args": {}}`, `"args" must be a list of strings`},
		{`{"command": "x", "env": ["K=hunter2"]}`, `"env" must be an object`},
		{`{"command": "x", "env": {"K": ["hunter2"]}}`, `"env.K" must be a string`},
		{`{"command": "x", "env": {"K": "hunter2${UNSET}"}}`, `"env.K" needs the variable UNSET`},
		{`{"command": "x", "trust": true, "env": {"K": "pa$hunter2"}}`, `"env.K" has a $ before`},
		{`{"command": "x", "args": ["${input:key}"]}`, `needs the input "key"`},
		{`{"command": "x", "args": ["${command:pick}"]}`, `only its own host`},
		{`{"command": "x", "args": ["${file:/no/such}"]}`, `needs the file "/no/such"`},
		{`{"command": "x", "envFile": "."}`, `not a regular file`},
		{`{"command": "x", "disabled": "yes"}`, `"disabled" must be true or false`},
		{`{"command": "x", "enabled": "${UNSET}"}`, `"enabled" needs the variable UNSET`},
		{`{"command": "x", "callTimeout": 90}`, `"callTimeout" must be a time with a unit`},
		{`{"command": "x", "timeout": -5}`, `"timeout" must not be negative`},
		{`{"command": "x", "timeout": 1e17}`, `"timeout" is too large`},
		{`{"command": "x", "timeout": 1e999999999}`, `"timeout" must be a time`},
		{`{"command": "x", "restart": {"limit": 0}}`, `"restart.limit" must be at least 1`},
		{`{"command": "x", "restart": "often"}`, `"restart.policy" must be`},
		{`{"command": "x", "limits": {"concurrent": 1.5}}`, `"limits.concurrent" must be a whole number`},
		{`{"command": "x", "type": "remote"}`, `remote needs a "url"`},
		{`{"command": "x", "denyTools": true}`, `"denyTools" must be a list`},
		{`{"url": "wss://h", "type": "ws"}`, `"type" must be stdio, http, sse or in-memory`},
		{`{"url": "http://h", "bearer_token_env_var": "sk-hunter2"}`, `must name a variable that is set`},
		{`{"url": "http://h", "headers": {"Authorization: Bearer hunter2": ""}}`, `not a valid header name`},
	} {
		servers := load(t, testLoader, []byte(`{"mcpServers": {"bad": `+c[0]+`, "good": {"command": "x"}}}`))
		fails(t, errors.New(strings.Join(servers[0].Problems, "; ")), c[1])
		fails(t, servers[0].Validate(), c[1])
		equal(t, fields(servers[1]), "Command=x")
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range [][2]string{
		{`"comand": "y"`, `unknown key "comand": did you mean "command"?`},
		{`"disable": true`, `unknown key "disable": did you mean "disabled"?`},
		{`"evn": {}`, `unknown key "evn": did you mean "env"?`},
		{`"restart": {"polcy": "never"}`, `unknown key "restart.polcy": did you mean "restart.policy"?`},
		{`"limits": {"memroy": 1, "//": "a note"}`, `unknown key "limits.memroy": did you mean "limits.memory"?`},
		{`"oauth_headers": {}`, `unknown key "oauth_headers": it has no effect`},
		{`"command": "y"`, `"command" is given twice: the last one counts`},
		{`"allowTools": []`, `"allowTools" is empty, so the server gives no tools`},
		{`"env": {"K": "$API_KEY"}`, `"env.K" is taken literally: write ${NAME} for a variable`},
		{`"env": {"K": "${TOKEN"}`, `"env.K" holds a ${ that starts no variable, and is taken literally`},
		{`"headersHelper": "x"`, `"headersHelper" is never run: use "headers"`},
	} {
		servers := load(t, testLoader, []byte(`{"mcp": {"servers": {"a": {"command": "x", `+c[0]+`}, "b": {"command": "x"}}}}`))
		equal(t, fmt.Sprint(servers[0].Warnings, servers[0].Validate(), servers[1].Warnings), "["+c[1]+"] <nil> []")
	}
}

func TestPathsFollowTheFile(t *testing.T) {
	project := filepath.Join(t.TempDir(), "My Project")
	spaced, inCwd := write(t, project, "my tools/run", ""), write(t, project, "sub/run", "")
	write(t, project, "bad.env", "K='"+secret)
	write(t, project, ".vscode/mcp.json", `{"servers": {
		"a": {"command": "my tools/run"},
		"b": {"command": "${workspaceFolder}/run --fast"},
		"c": {"command": "./run", "cwd": "sub"},
		"d": {"command": "~/run"},
		"e": {"command": "x", "envFile": "bad.env"}
	}}`)
	t.Chdir(filepath.Dir(project))
	servers := load(t, testLoader, filepath.Join("My Project", ".vscode", "mcp.json"))
	for i, want := range []string{spaced, filepath.Join(project, "run"), inCwd, filepath.Join("/home/u", "run")} {
		equal(t, filepath.Clean(servers[i].Command), want)
	}
	equal(t, servers[0].Source, filepath.Join("My Project", ".vscode", "mcp.json"))
	fails(t, servers[4].Validate(), `"envFile" names a file with a line that is not NAME=value`)
}

func TestInputsAreAskedForOnceAndOnlyWhenNeeded(t *testing.T) {
	var asked []Input
	l := Loader{Input: func(in Input) (string, error) {
		if asked = append(asked, in); in.ID == "refused" {
			return "", errors.New("no terminal")
		}
		return "${TOKEN}", nil
	}}
	servers := load(t, l, []byte(`{
		"inputs": [{"id": "k", "description": "Key", "default": "x", "password": true, "options": ["x", {"label": "Y", "value": "y"}]}],
		"servers": {
			"a": {"command": "x ${input:k}", "env": {"K": "${input:replaced}"}},
			"b": {"command": "x", "args": ["${input:k}", "${input:refused}", "${input:refused}"]},
			"c": {"command": "${input:off}"}
		}}`), []byte(`{"servers": {"a": {"env": {"K": "v"}}}, "disabledMcpServers": ["c"]}`))
	equal(t, fmt.Sprint(asked), "[{k Key x true [x y]} {refused   false []}]")
	equal(t, fields(servers[0]), `Command=x Args=["${TOKEN}"] Env=map["K":"v"]`)
	fails(t, servers[1].Validate(), `needs the input "refused": no terminal`)
}

func TestADisabledServerNeedsNothingUntilEnabled(t *testing.T) {
	s := load(t, testLoader, wrap(`{"command": "x", "args": ["${UNSET}"], "disabled": true}`))[0]
	equal(t, fmt.Sprint(s.Problems, s.Validate()), "[] <nil>")
	s.Disabled = false
	fails(t, s.Validate(), "UNSET")
}

func TestValidate(t *testing.T) {
	const url = "https://h/mcp"
	for want, s := range map[string]Server{
		`needs a "command" or a "url"`:           {Command: " "},
		`stdio needs a "command"`:                {Transport: Stdio, URL: url},
		`sse needs a "url"`:                      {Transport: SSE, Command: "x"},
		`"type" must be`:                         {Transport: "ws", URL: url},
		`both`:                                   {Command: "x", URL: url},
		`"url" must start with http`:             {URL: "h:80/?k=" + secret},
		`"url" is not a valid URL`:               {URL: "http://u:" + secret + "@h h/"},
		`"url" has no host`:                      {URL: "http:///" + secret},
		`"url" has a port`:                       {URL: "http://h:70000"},
		`"args" holds a NUL`:                     {Command: "x", Args: []string{secret + "\x00"}},
		`"env" has a name`:                       {Command: "x", Env: map[string]string{"K=" + secret: ""}},
		`"env.K" holds a NUL`:                    {Command: "x", Env: map[string]string{"K": secret + "\x00"}},
		`"inheritEnv" has a name`:                {Command: "x", InheritEnv: []string{"K=" + secret}},
		`"headers.K" holds a line break`:         {URL: url, Headers: map[string]string{"K": secret + "\r\nX: y"}},
		`"headers.k" is given twice`:             {URL: url, Headers: map[string]string{"K": "a", "k": "b"}},
		`"input" is not valid JSON`:              {Transport: InMemory, Input: []byte(secret)},
		`"oauth.clientSecret" needs`:             {URL: url, OAuth: OAuth{ClientSecret: secret}},
		`"oauth.callbackPort"`:                   {URL: url, OAuth: OAuth{CallbackPort: 70000}},
		`"oauth.redirectUri" must be`:            {URL: url, OAuth: OAuth{RedirectURI: url}},
		`"oauth.issuer" must be`:                 {URL: url, OAuth: OAuth{Issuer: secret}},
		`"oauth.clientMetadataUrl" must be`:      {URL: url, OAuth: OAuth{ClientMetadataURL: "http://h/c.json"}},
		`"oauth.grant" must be`:                  {URL: url, OAuth: OAuth{Grant: "password"}},
		`client_credentials needs`:               {URL: url, OAuth: OAuth{Grant: GrantClientCredentials}},
		`"oauth.assertionFile" needs`:            {URL: url, OAuth: OAuth{AssertionFile: secret}},
		`enterprise needs "oauth.clientId"`:      {URL: url, OAuth: OAuth{Grant: GrantEnterprise, IDPIssuer: url, IDPClientID: "id"}},
		`enterprise needs "oauth.idpIssuer"`:     {URL: url, OAuth: OAuth{Grant: GrantEnterprise, ClientID: "id"}},
		`need "oauth.grant" enterprise`:          {URL: url, OAuth: OAuth{Grant: GrantJWTBearer, IDPClientSecret: secret}},
		`"oauth.idpIssuer" must be`:              {URL: url, OAuth: OAuth{Grant: GrantEnterprise, ClientID: "id", IDPIssuer: "http://h", IDPClientID: "id"}},
		`cannot set state`:                       {URL: url, OAuth: OAuth{AuthorizationParams: map[string]string{"state": secret}}},
		`"protocol" must be one of`:              {URL: url, Protocol: "2025"},
		`"idleTimeout" must not be negative`:     {URL: url, Timeouts: Timeouts{Idle: -1}},
		`"limits.concurrent" must not be`:        {URL: url, Limits: Limits{Concurrent: -1}},
		`"restart.minDelay" is above "restart.m`: {URL: url, Restart: Restart{MinDelay: time.Hour, MaxDelay: time.Second}},
	} {
		s.Name = "s"
		fails(t, s.Validate(), want)
	}
	fails(t, Server{Command: "x"}.Validate(), "no name")
	for _, s := range []Server{{Command: "x"}, {URL: "HTTP://[::1]:80/sse"}, {Transport: InMemory}} {
		s.Name = "s"
		if err := errors.Join(s.Validate(), s.WithDefaults().Validate()); err != nil {
			t.Errorf("%v: %v", s, err)
		}
	}
}
