package oauth

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// Confirmer is a handler that has the last word on a person's login, such as to
// check that whoever visited the page is the user who asked. It could wait for
// that in Fetch, but many issuers' codes expire within a minute.
type Confirmer interface {
	commands.OAuthHandler
	// Confirm is called once the issuer has given a token, which is used and stored
	// only if it returns nil. It must return when ctx ends.
	Confirm(ctx context.Context, server string) error
}

// confirm asks h whether l counts, if h is a [Confirmer]. A login that does not is revoked.
func (a *Authorizer) confirm(ctx context.Context, h commands.OAuthHandler, l login) error {
	confirmer, ok := h.(Confirmer)
	if !ok {
		return nil
	}
	a.secret(l.AccessToken, l.RefreshToken)
	var refusal error
	panicked := guard.Run(a.log, "the OAuth handler", func() { refusal = confirmer.Confirm(ctx, a.opts.Server.Name) })
	refusal = cmp.Or(panicked, refusal)
	if refusal == nil {
		return nil
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
	defer cancel()
	if err := a.revoke(ctx, l); err != nil {
		a.log.Warn("the token of an unconfirmed login was dropped but not revoked", zap.Error(a.mask.Error(err)))
	}
	return refusal
}
