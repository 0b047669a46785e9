package bridge

import (
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// Sensitive returns the values of an entry that may hold secrets, to be masked in logs and errors.
func Sensitive(s config.Server) redact.Entry {
	return redact.Entry{
		Command:         s.Command,
		Args:            s.Args,
		Env:             s.Env,
		URL:             s.URL,
		Headers:         s.Headers,
		ClientSecret:    s.OAuth.ClientSecret,
		IDPClientSecret: s.OAuth.IDPClientSecret,
	}
}
