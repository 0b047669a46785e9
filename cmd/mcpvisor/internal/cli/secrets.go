package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/config"
)

// checkShowSecrets refuses the flag for the gateway, whose errors go to its clients.
func (a *app) checkShowSecrets(cmd *cobra.Command) error {
	if a.showSecrets && (cmd.Name() == "serve" || cmd.Name() == "connect") {
		return misuse(errors.New(cmd.Name()+" would show the secrets to its clients"), "Run `mcpvisor status --show-secrets` instead.")
	}
	return nil
}

// shownEntry is describeEntry, with the secrets if --show-secrets asks for them.
func (a *app) shownEntry(s config.Server) entry {
	e := describeEntry(s)
	if a.showSecrets {
		e.Args, e.Env, e.Headers, e.URL = s.Args, s.Env, s.Headers, s.URL
	}
	return e
}
