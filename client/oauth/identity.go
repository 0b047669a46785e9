package oauth

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const maxJWTSize = 64 << 10

var errNoUserIdentity = fmt.Errorf(`%w: this user has no JWT of their own. Put ${user.id} in oauth.assertionFile, `+
	`or set "shared": true in the server's entry to let all users act as this program`, commands.ErrNeedsAuth)

// WorkloadIdentity returns the handler for a daemon whose platform gives it a
// JWT. It serves the entries whose oauth.grant is jwt_bearer or enterprise, and
// calls jwt whenever one of them needs a token.
//
// The JWT is the program's own, so other users get it only at a shared entry.
// To give each user theirs, set [commands.OAuthGrant.Identity].
func WorkloadIdentity(jwt func(ctx context.Context, server string) (string, error)) commands.OAuthGrant {
	return commands.OAuthGrant{Identity: func(ctx context.Context, server, user string) (string, error) {
		if user != "" {
			return "", errNoUserIdentity
		}
		return jwt(ctx, server)
	}}
}

// identity is a JWT that says who logs in. It is not verified: that is for its receiver.
type identity struct {
	jwt      string
	audience []string
}

// identity returns the user's current JWT, or nothing if the entry's grant takes none.
func (a *Authorizer) identity(ctx context.Context, grant commands.OAuthGrant) (identity, error) {
	entry := a.opts.Server.OAuth
	if !takesJWT(entry) {
		return identity{}, nil
	}
	source := "the OAuth handler"
	var jwt string
	var err error
	if entry.AssertionFile != "" {
		source = "oauth.assertionFile"
		jwt, err = readJWT(entry.AssertionFile)
	} else {
		jwt, err = a.askForJWT(ctx, grant)
	}
	if errors.Is(err, commands.ErrNeedsAuth) {
		return identity{}, err
	}
	if err != nil {
		return identity{}, fmt.Errorf("getting a JWT from %s: %w", source, err)
	}

	id, ok := parseIdentity(strings.TrimSpace(jwt))
	if !ok {
		// It may be some other secret, so it is neither sent nor quoted.
		return identity{}, fmt.Errorf("what %s gives is not a signed JWT", source)
	}
	a.secret(id.jwt)
	return id, nil
}

// askForJWT calls the login's handler, or the host's if that one has no JWTs.
func (a *Authorizer) askForJWT(ctx context.Context, grant commands.OAuthGrant) (string, error) {
	if grant.Identity == nil {
		var err error
		if grant, err = a.chooseGrant(a.opts.Handler); err != nil {
			return "", err
		}
	}
	switch {
	case grant.Identity != nil:
		return guard.Call(ctx, a.log, "the OAuth handler", func() (string, error) { return grant.Identity(ctx, a.opts.Server.Name, a.opts.User) })
	case a.opts.User != "":
		return "", errNoUserIdentity
	}
	return "", fmt.Errorf("%w: its grant takes a JWT, so %s", commands.ErrNeedsAuth, addKey("assertionFile", "PATH"))
}

// readJWT reads the file anew each time, because its platform replaces it before the JWT expires.
func readJWT(path string) (string, error) {
	// Opening a pipe could block for ever.
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxJWTSize {
		return "", fmt.Errorf("%s must be a regular file of at most %d bytes", path, maxJWTSize)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxJWTSize))
	return string(content), err
}

// parseIdentity reports whether jwt has the form of a signed JWT.
func parseIdentity(jwt string) (identity, bool) {
	parts := strings.SplitN(jwt, ".", 4)
	if len(parts) != 3 || strings.ContainsAny(jwt, " \t\r\n") {
		return identity{}, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil {
		return identity{}, false
	}
	var claims map[string]json.RawMessage
	if json.Unmarshal(payload, &claims) != nil {
		return identity{}, false
	}

	// The claim is one string or a list. Anything else names nobody.
	var one string
	var several []string
	switch {
	case json.Unmarshal(claims["aud"], &one) == nil:
		return identity{jwt, []string{one}}, true
	case json.Unmarshal(claims["aud"], &several) == nil:
		return identity{jwt, several}, true
	}
	return identity{jwt: jwt}, true
}
