package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	// maxVerified bounds the tokens that are remembered. Past it, any one makes room.
	maxVerified   = 16384
	issuerTimeout = 10 * time.Second
	// keyLife is how long a key that the issuer has withdrawn may still be believed.
	keyLife = 15 * time.Minute
)

var errIssuerDown = errors.New("the issuer cannot be reached")

// asymmetric leaves out "none", and HMAC, whose key would be the published one.
var asymmetric = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// issuer verifies JWTs, each once. It is first contacted when a token needs it.
type issuer struct {
	url, audience string
	scopes        []string
	client        *http.Client

	discovering singleflight.Group
	discovered  atomic.Pointer[discovery]

	mu       sync.RWMutex
	verified map[digest]*Caller
}

// discovery holds a verifier, which fetches keys again when it meets one that it does not know.
type discovery struct {
	*oidc.IDTokenVerifier
	at time.Time
}

func newIssuer(cfg Auth, client *http.Client) *issuer {
	paced := *client
	paced.Timeout = issuerTimeout
	paced.Transport = pacer{cmp.Or(client.Transport, http.DefaultTransport), rate.NewLimiter(1, 5)}
	return &issuer{
		url: cfg.Issuer, audience: cmp.Or(cfg.Audience, cfg.Resource), scopes: slices.Clone(cfg.Scopes),
		client: &paced, verified: map[digest]*Caller{},
	}
}

// pacer keeps forged tokens, each of which looks like a new key, from flooding the issuer.
type pacer struct {
	next    http.RoundTripper
	limiter *rate.Limiter
}

func (p pacer) RoundTrip(r *http.Request) (*http.Response, error) {
	if !oauthspec.IsSecure(r.URL) {
		return nil, errors.New("keys are fetched only over https, or from loopback")
	}
	if err := p.limiter.Wait(r.Context()); err != nil {
		return nil, err
	}
	resp, err := p.next.RoundTrip(r)
	if err == nil && resp.StatusCode >= http.StatusInternalServerError {
		resp.Body.Close()
		err = errors.New(resp.Status)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errIssuerDown, err)
	}
	return resp, nil
}

func (i *issuer) sameAs(other *issuer) bool {
	return other != nil && i.url == other.url && i.audience == other.audience && slices.Equal(i.scopes, other.scopes)
}

func (i *issuer) identify(ctx context.Context, token string, d digest) (*Caller, error) {
	i.mu.RLock()
	c := i.verified[d]
	i.mu.RUnlock()
	if c != nil && time.Now().Before(c.expires) {
		return c, nil
	}
	c, err := i.verify(ctx, token)
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.verified, d)
	if err != nil {
		return nil, err
	}
	for old := range i.verified {
		if len(i.verified) < maxVerified {
			break
		}
		delete(i.verified, old)
	}
	i.verified[d] = c
	return c, nil
}

func (i *issuer) verify(ctx context.Context, token string) (*Caller, error) {
	verifier, err := i.discover()
	if err != nil {
		return nil, err
	}
	var keyErr error
	jwt, err := verifier.Verify(context.WithValue(ctx, keyErrKey{}, &keyErr), token)
	if errors.Is(keyErr, errIssuerDown) {
		return nil, keyErr
	}
	if err != nil {
		return nil, errors.New(text.Cut(err.Error(), 512)) // it quotes claims, which the sender chose
	}
	c := &Caller{issuer: i, expires: jwt.Expiry}
	if err := jwt.Claims(&c.claims); err != nil {
		return nil, err
	}
	clientID := cmp.Or(c.claims.values("client_id")...)
	if jwt.Subject == "" && clientID == "" {
		return nil, errors.New("the token has neither sub nor client_id")
	}
	c.nameAfterJWT(jwt.Subject, clientID)
	granted := c.claims.scopes()
	for _, scope := range i.scopes {
		if !slices.Contains(granted, scope) {
			return nil, fmt.Errorf("%w: %s", errScope, scope)
		}
	}
	return c, nil
}

// discover starts afresh after keyLife, and makes do with what it has while the issuer is down.
func (i *issuer) discover() (*discovery, error) {
	last := i.discovered.Load()
	if last != nil && time.Since(last.at) < keyLife {
		return last, nil
	}
	_, err, _ := i.discovering.Do("", func() (any, error) {
		verifier, err := i.newVerifier()
		if err == nil {
			i.discovered.Store(&discovery{verifier, time.Now()})
		} else if last != nil {
			i.discovered.Store(&discovery{last.IDTokenVerifier, time.Now().Add(time.Minute - keyLife)})
		}
		return nil, err
	})
	if d := i.discovered.Load(); d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("%w: discovery: %w", errIssuerDown, err)
}

func (i *issuer) newVerifier() (*oidc.IDTokenVerifier, error) {
	ctx, cancel := context.WithTimeout(context.Background(), issuerTimeout)
	defer cancel()
	found, err := findMetadata(ctx, i.client, i.url)
	if err != nil {
		return nil, err
	}
	keys := keySet{oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), i.client), found.Keys)}
	return oidc.NewVerifier(found.Issuer, keys, &oidc.Config{ClientID: i.audience, SupportedSigningAlgs: asymmetric}), nil
}

// keySet passes its error round the verifier, which keeps only the text. A
// caller must not be sent to log in again because the issuer is down.
type keySet struct{ oidc.KeySet }

type keyErrKey struct{}

func (k keySet) VerifySignature(ctx context.Context, jwt string) ([]byte, error) {
	payload, err := k.KeySet.VerifySignature(ctx, jwt)
	if slot, ok := ctx.Value(keyErrKey{}).(*error); ok {
		*slot = err
	}
	return payload, err
}
