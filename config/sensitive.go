package config

import "github.com/mcpvisor/mcpvisor/internal/redact"

// Sensitive returns the values of s that may hold secrets. It is how the runtime
// learns what to mask in logs and errors; a host has no need to call it.
func (s Server) Sensitive() redact.Entry {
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
