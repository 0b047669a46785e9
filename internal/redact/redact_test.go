package redact_test

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/redact"
)

func TestSecretsAndTheirPartsAreMasked(t *testing.T) {
	m := redact.For(redact.Entry{
		Args:    []string{"--key=secret-flag", "postgres://me:secret-pass@db/x"},
		Env:     map[string]string{"KEY": "secret-line1\nsecret-line2", "PATH": "/usr/local/bin", "N": "short"},
		Headers: map[string]string{"Authorization": "Bearer secret-header"},
		URL:     "https://example.com/mcp?k=secret%2Fquery",
	})
	m.Add("secret-token")
	got := m.Line("secret-flag secret-pass secret-line2 secret-header secret/query secret-token /usr/local/bin short")
	if want := strings.Repeat("*** ", 6) + "/usr/local/bin short"; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
	if err := m.Error(fmt.Errorf("secret-token: %w", io.EOF)); !errors.Is(err, io.EOF) || err.Error() != "***: EOF" {
		t.Errorf("Error = %v", err)
	}
}

func TestSecretIsMaskedInEverySpelling(t *testing.T) {
	const secret = "pä\"ss/w'rd \\+<&\t😀~(end)"
	m := redact.For(redact.Entry{Env: map[string]string{"KEY": secret}})
	for name, spelt := range map[string]string{
		"Python json.dumps":             `p\u00e4\"ss/w'rd \\+<&\t\ud83d\ude00~(end)`,
		"Python json.dumps twice":       `p\\u00e4\\\"ss/w'rd \\\\+<&\\t\\ud83d\\ude00~(end)`,
		"Python repr":                   `pä"ss/w\'rd \\+<&\t😀~(end)`,
		"Python ascii":                  `p\xe4"ss/w\'rd \\+<&\t\U0001f600~(end)`,
		"Python bytes":                  `p\xc3\xa4"ss/w\'rd \\+<&\t\xf0\x9f\x98\x80~(end)`,
		"Python quote":                  `p%C3%A4%22ss/w%27rd%20%5C%2B%3C%26%09%F0%9F%98%80~%28end%29`,
		"Python quote_plus":             `p%C3%A4%22ss%2Fw%27rd+%5C%2B%3C%26%09%F0%9F%98%80~%28end%29`,
		"Python quote twice":            `p%25C3%25A4%2522ss/w%2527rd%2520%255C%252B%253C%2526%2509%25F0%259F%2598%2580~%2528end%2529`,
		"JavaScript JSON.stringify":     `pä\"ss/w'rd \\+<&\t😀~(end)`,
		"JavaScript encodeURIComponent": `p%C3%A4%22ss%2Fw'rd%20%5C%2B%3C%26%09%F0%9F%98%80~(end)`,
		"JavaScript encodeURI":          `p%C3%A4%22ss/w'rd%20%5C+%3C&%09%F0%9F%98%80~(end)`,
		"Go %q":                         strings.Trim(strconv.Quote(secret), `"`),
		"Go %+q":                        strings.Trim(strconv.QuoteToASCII(secret), `"`),
		"lower-case hex":                strings.ToLower(url.PathEscape(secret)),
	} {
		if got := m.Hide("bad key '" + spelt + "'"); got != "bad key '***'" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestBasicLoginIsMaskedEncodedOrNot(t *testing.T) {
	const password = "hunter2hunter2"
	encode := func(user string) string { return base64.StdEncoding.EncodeToString([]byte(user + ":" + password)) }
	m := redact.For(redact.Entry{Env: map[string]string{"PASSWORD": password}})
	for _, user := range []string{"a", "ab", "abc"} {
		got := m.Hide(encode(user))
		// The characters at the edges hold a few bits of the password at most.
		if _, after, masked := strings.Cut(got, redact.Mask); !masked || len(got) > 13 || len(strings.TrimRight(after, "=")) > 1 {
			t.Errorf("for the user %q: %s", user, got)
		}
	}
	m = redact.For(redact.Entry{Headers: map[string]string{"Authorization": "Basic " + encode("me")}})
	if got := m.Hide("wrong password " + password); got != "wrong password ***" {
		t.Error(got)
	}
}

func TestOverlappingSecretsLeaveNothing(t *testing.T) {
	m := redact.For(redact.Entry{Env: map[string]string{"A": "first-shared", "B": "shared-second"}})
	if got := m.Hide("<first-shared-second>"); got != "<***>" {
		t.Error(got)
	}
}

func TestOnlyNamesAndPathsOfACommandLineShow(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y @scope/server-files@1.2.3 /srv/projects --read-only":                            "",
		"uvx --from mcp-server-git==1.2 mcp-server-git --repository ~/src/myProject":            "",
		"/usr/bin/python3.12 -u -m mcp_server.time --localTimezone":                             "",
		"uv --directory /home/me/.local/weather run python -m weather_server":                   "",
		`cmd /c npx -y some-server@latest C:\Users\me\Documents`:                                "",
		"node /tmp/a8Xk2f9Qz/dist/index.js --key-file /etc/keys/a8Xk2f9Qz.pem --root=/srv/data": "",
		"server -transport --no-auth --read-only build/main.js":                                 "",
		"docker run -i --rm -e TOKEN=abcdefgh ghcr.io/org/mcp-server":                           "docker run -i --rm -e *** ghcr.io/org/mcp-server",
		"npx some-server correct-horse-battery":                                                 "npx some-server ***",
		"npx -y https://me:open-sesame@example.com/a.tgz":                                       "npx -y ***",
		"npx --unknown correct-horse-battery":                                                   "npx --unknown ***",
		"server correct-horse-battery -m tiger-staple":                                          "server *** -m ***",
		"server --api-key=abcdefgh --pin=1234":                                                  "server --api-key=*** --pin=***",
		"server --password /open/sesame --token @open/sesame --secret -opensesame":              "server --password *** --token *** --secret ***",
		"server /JalrXUtnFEMI/K7MDENG/bPxRfiCY --x9Kq2LmZ8vB1 -popensesame":                     "server *** *** ***",
		"server --pat /Summer2024/blue -p Tr0ub4dor.db x9Kq2LmZ8vB1.sh":                         "server --pat *** -p *** ***",
		"server /services/T0A1B2C3/x9Kq2LmZ8vB1 https://example.com/hook/a.json":                "server *** ***",
	} {
		fields := strings.Fields(line)
		if got := redact.For(redact.Entry{Command: fields[0], Args: fields[1:]}).Hide(line); got != cmp.Or(want, line) {
			t.Errorf("%s\nshows as %s", line, got)
		}
	}
}

func TestPathsOfVariablesAndTheEndOfAScriptShow(t *testing.T) {
	m := redact.For(redact.Entry{
		Command: "sh", Args: []string{"-c", "exec python -m weather_server"},
		Env: map[string]string{"DATA": "/srv/weather", "CREDENTIALS": "/etc/account.json", "PASSWORD": "/open/sesame", "OTHER": "open-sesame"},
	})
	got := m.Hide("weather_server /srv/weather /etc/account.json /open/sesame open-sesame")
	if want := "weather_server /srv/weather /etc/account.json *** ***"; got != want {
		t.Errorf("Hide = %q, want %q", got, want)
	}
	m = redact.For(redact.Entry{Command: "sh", Args: []string{"-c", "python -m weather_server open-sesame"}})
	if got := m.Hide("open-sesame"); got != redact.Mask {
		t.Errorf("Hide = %q", got)
	}
}

func TestAKeyInAURLsPathIsMasked(t *testing.T) {
	const address = "https://example.com/api/v1/s/x9Kq2LmZ8vB1x9Kq/streamable-http"
	if got := redact.For(redact.Entry{URL: address}).Hide(address); got != "https://example.com/api/v1/s/***/streamable-http" {
		t.Errorf("Hide = %q", got)
	}
}

func TestShowingStillFindsSecrets(t *testing.T) {
	m := redact.Showing(redact.Entry{})
	m.Add("secret-token")
	if got := m.Hide("secret-token"); got != "secret-token" || !m.Finds(got) {
		t.Errorf("Hide = %q, Finds = %v", got, m.Finds(got))
	}
}
