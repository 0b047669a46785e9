package sandbox

import (
	"strings"
	"testing"
)

func TestHint(t *testing.T) {
	for line, want := range map[string]string{
		"Error: EACCES: permission denied, open '/home/u/.env'":               `"/home/u/.env"`,
		"PermissionError: [Errno 13] Permission denied: '/srv/a.db'":          `"/srv/a.db"`,
		"/bin/sh: 1: cannot create /srv/log: Permission denied":               `"/srv/log"`,
		"request to https://example.com/a failed: getaddrinfo EAI_AGAIN":      "has no network",
		"dial tcp 127.0.0.1:5432: socket: permission denied":                  "has no network",
		"TypeError: undefined is not a function, in '/app/a.js', on line one": "may need",
	} {
		if got := Hint([]string{line, "    at open (/usr/lib/a.js:1:2)"}, false); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", line, got)
		}
	}
	if got := Hint([]string{"getaddrinfo ENOTFOUND"}, true); strings.Contains(got, "network") {
		t.Errorf("with a network: %s", got)
	}
}
