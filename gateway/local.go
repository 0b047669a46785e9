package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// What a host needs that brings its own clients to the gateway.

// ServeSession is [Server.ServeStdio] for the runtime's session of this id, which the host
// may have set up. The session ends with the call. Each has limits of its own.
func (s *Server) ServeSession(ctx context.Context, id string, in io.Reader, out io.Writer) error {
	if err := s.CheckLocal(); err != nil {
		return err
	}
	return s.protocol.ServeStdio(ctx, in, out, s.local, s.oneServer, id)
}

// CheckLocal returns why a client on stdio would be refused, or nil.
func (s *Server) CheckLocal() error {
	policy := s.configs.current().policy
	if policy.Rules != nil && policy.ProfileOf(s.local) == policy.Fallback {
		return errors.New(`gateway: the client on stdio has no profile: add {"local": true, "profile": ...} to "authorization.callers"`)
	}
	if s.oneServer != "" && !s.serves(s.oneServer, s.local) {
		return fmt.Errorf("gateway: the profile of the client on stdio does not have the server %q", s.oneServer)
	}
	return nil
}

// ClientName returns what the client of a call says it is called, for a runtime's
// middleware. It is "" if the client has not said, or the call is not a gateway's.
func ClientName(ctx context.Context) string {
	r := requestOf(ctx)
	if r == nil {
		return ""
	}
	return r.Software.Name
}
