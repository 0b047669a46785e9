package redact_test

import (
	"strconv"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// The marks are stored in listing caches of format 1, so this list must never change.
func TestMarksKeepTheirMeaning(t *testing.T) {
	seal, unseal := redact.Sealer(redact.Entry{
		Args:         []string{"-y", "@scope/package", "--read-only", "--key=secret-flag", "/srv/projects", "postgres://me:p%40ssword1@db/x"},
		Env:          map[string]string{"KEY": "first \"line\"\nsécond <line>", "PATH": "/usr/local/bin", "N": "short"},
		Headers:      map[string]string{"Authorization": "Basic dXNlcjpwYXNzd29yZA=="},
		URL:          "https://example.com/mcp?k=secret%2Fquery",
		ClientSecret: "client-secret",
	})
	values := []string{
		"first \\\"line\\\"\\nsécond <line>",
		"postgres://me:p%40ssword1@db/x",
		"first \"line\"\nsécond <line>",
		"Basic dXNlcjpwYXNzd29yZA==",
		"dXNlcjpwYXNzd29yZA==",
		"--key=secret-flag",
		"k=secret%2Fquery",
		"@scope/package",
		"me:p%40ssword1",
		"secret%2Fquery",
		"sécond <line>",
		"/srv/projects",
		"client-secret",
		"first \\\"line\\",
		"first \"line\"",
		"secret/query",
		"--read-only",
		"secret-flag",
		"p@ssword1",
	}
	for i, value := range values {
		mark := "\x00" + strconv.Itoa(i) + "\x01"
		if got := unseal.Replace(mark); got != value || seal.Replace(value) != mark {
			t.Errorf("mark %d opens as %q, and %q is sealed as %q", i, got, value, seal.Replace(value))
		}
	}
}
