package redact

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
)

func TestSecretsAndTheirPartsAreMasked(t *testing.T) {
	m := For(config.Server{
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
