package supervisor

import (
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// ShowSecrets leaves secrets unmasked where a server repeats them in its stderr
// or its errors, and so in statuses and the log. It is for a person who is
// debugging an entry. The listing cache still stores no secret.
func (b *Builder) ShowSecrets() *Builder {
	b.showSecrets = true
	return b
}

// newMasker knows the secrets of the entry itself. Each attempt adds those that it inherits.
func (s *settings) newMasker(server config.Server) *redact.Masker {
	if s.showSecrets {
		return redact.Showing(bridge.Sensitive(server))
	}
	return redact.For(bridge.Sensitive(server))
}
