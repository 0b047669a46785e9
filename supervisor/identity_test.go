package supervisor_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

// wantCached checks whether a runtime finds tools in its cache.
func wantCached(t *testing.T, who string, b *supervisor.Builder, want bool) {
	t.Helper()
	rt := spawn(t, b.CacheOnly())
	defer rt.Close()
	if found := len(rt.Tools()) > 0; found != want {
		t.Errorf("%s finds a listing: %v, want %v", who, found, want)
	}
}

func wantNoListings(t *testing.T, dir string) {
	t.Helper()
	if files, _ := filepath.Glob(filepath.Join(dir, "*")); len(files) > 0 {
		t.Errorf("the cache holds %v", files)
	}
}

func TestAListingIsCachedForTheHooksCredentials(t *testing.T) {
	for name, as := range map[string]func(b *supervisor.Builder, user string){
		"OnPrepare": func(b *supervisor.Builder, user string) {
			b.OnPrepare(func(_ context.Context, s config.Server) (config.Server, error) {
				s.Headers["X-User"] = user
				return s, nil
			})
		},
		"WithHeaders": func(b *supervisor.Builder, user string) {
			b.WithHeaders(func(context.Context, string) (http.Header, error) { return http.Header{"X-User": {user}}, nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, server := t.TempDir(), supervisortest.NewServer("a", "echo")
			host := func(user string) *supervisor.Builder {
				b := supervisortest.Connect(supervisor.MCP(), server).WithCache(dir)
				if user != "" {
					as(b, user)
				}
				return b
			}
			mustDo(t, spawn(t, host("first")).Close())
			wantCached(t, "the same user", host("first"), true)
			wantCached(t, "another user", host("second"), false)
			wantCached(t, "nobody", host(""), false)
		})
	}
}

func TestAListingGoesWithItsLogin(t *testing.T) {
	g, dir, tokens := newGuarded(t, false), t.TempDir(), t.TempDir()
	host := func(tokens string) *supervisor.Builder {
		return supervisor.MCP().WithServers(g.entry).WithCache(dir).WithTokenStore(oauth.NewFileStore(tokens), "")
	}
	g.ok(g.loggedIn(host(tokens)).Close())
	g.ok(g.spawn(host(tokens).WithRoots().RequireAll()).Close()) // a second listing of the same login
	wantCached(t, "the login", host(tokens), true)
	wantCached(t, "a host with no login", host(t.TempDir()), false)

	rt := g.spawn(host(tokens).RequireAll())
	_, err := rt.Logout(t.Context(), "hosted")
	g.ok(err)
	if len(rt.Tools()) > 0 {
		t.Errorf("after the logout the tools are %v", toolNames(rt))
	}
	g.ok(rt.Close())
	wantNoListings(t, dir)
}

func TestANewLoginDoesNotSeeTheLastOnesListing(t *testing.T) {
	g := newGuarded(t, false)
	rt := g.spawn(supervisor.MCP())
	logIn := func(token *oauth2.Token) error {
		login := commands.NewAuthenticateToken(t.Context(), "hosted", token)
		rt.Commands() <- login
		_, err := login.Wait()
		return err
	}
	g.ok(logIn(&oauth2.Token{AccessToken: g.issuer.Mint(g.server.URL, "read").AccessToken}))
	if err := logIn(&oauth2.Token{AccessToken: "one-that-is-refused"}); err == nil || len(rt.Tools()) > 0 {
		t.Errorf("got %v and the tools %v", err, toolNames(rt))
	}
}

func TestRefusedCredentialsDoNotKeepTheListingOfOthers(t *testing.T) {
	g := newGuarded(t, false)
	g.entry.Headers = map[string]string{"Authorization": "Bearer " + g.issuer.Mint(g.server.URL, "read").AccessToken}
	rt := g.spawn(supervisor.MCP().RequireAll())
	g.entry.Headers = map[string]string{"Authorization": "Bearer one-that-is-refused"}
	changed(t, "[] [hosted] []")(rt.SetServers(t.Context(), g.entry))
	if len(rt.Tools()) > 0 {
		t.Errorf("the tools are %v", toolNames(rt))
	}
}

// version1 is a cache and a token store of version 1, both for one entry.
type version1 struct {
	cache, tokens string
	entry         config.Server
}

func newVersion1(t *testing.T) version1 {
	v := version1{cache: t.TempDir(), tokens: t.TempDir()}
	v.entry = config.Server{Name: "a", URL: "https://mcp.example.invalid/mcp", Headers: map[string]string{"X-Tenant": "tenant-0001"}}
	mustDo(t, os.CopyFS(v.cache, os.DirFS(filepath.Join("testdata", "cache-v1"))))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{v.entry.URL, ""}))
	key := oauth.Key{Server: fmt.Sprintf("%x", sum[:16])}
	mustDo(t, oauth.NewFileStore(v.tokens).Update(t.Context(), key, func([]byte) []byte {
		return []byte(`{"version":1,"issuer":"","logins":{"":{"access_token":"a-ready-token","personal":true}}}`)
	}))
	return v
}

// host never contacts the server.
func (v version1) host() *supervisor.Builder {
	return supervisor.MCP().WithServers(v.entry).WithCache(v.cache).WithTokenStore(oauth.NewFileStore(v.tokens), "").CacheOnly()
}

// hasLogin reports whether the entry has taken the stored login for its own.
func (v version1) hasLogin(t *testing.T) bool {
	options := oauth.Options{Server: v.entry, Store: oauth.NewFileStore(v.tokens), SoleEntry: func() bool { return false }}
	id, _, err := oauth.New(options).LoginID(t.Context())
	mustDo(t, err)
	return id != ""
}

func TestAVersion1ListingGoesWithItsMigratedLogin(t *testing.T) {
	t.Run("logout", func(t *testing.T) {
		v := newVersion1(t)
		if wantCached(t, "the migrated login", v.host(), true); !v.hasLogin(t) {
			t.Error("the login was not migrated")
		}
		_, err := spawn(t, v.host().WithRoots()).Logout(t.Context(), "a")
		mustDo(t, err)
		wantNoListings(t, v.cache)
	})
	t.Run("new login", func(t *testing.T) {
		v := newVersion1(t)
		elsewhere := oauth.New(oauth.Options{Server: v.entry, Store: oauth.NewFileStore(v.tokens)})
		mustDo(t, elsewhere.Login(t.Context(), nil, &oauth2.Token{AccessToken: "another-token"}))
		wantCached(t, "a new login", v.host(), false)
	})
}

func TestAVersion1LoginThatFitsTwoEntriesIsNotTaken(t *testing.T) {
	for name, tell := range map[string]func(*supervisor.Builder, config.Server){
		"in the runtime": func(b *supervisor.Builder, twin config.Server) { b.WithServers(twin) },
		"beside it": func(b *supervisor.Builder, twin config.Server) {
			b.PartOf(func() ([]config.Server, error) { return []config.Server{twin}, nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVersion1(t)
			b := v.host()
			tell(b, config.Server{Name: "twin", URL: v.entry.URL, Disabled: true})
			if mustDo(t, spawn(t, b).Close()); v.hasLogin(t) {
				t.Error("one of the two took the login")
			}
		})
	}
}

func TestAServerThatNeedsALoginIsAskedAgainOnlyWithANewToken(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server, store := supervisortest.NewServer("a", "echo"), oauth.NewFileStore(t.TempDir())
		server.RequireLogin()
		host := func() *supervisor.Builder {
			return supervisortest.Connect(supervisor.MCP(), server).WithTokenStore(store, "")
		}
		var requests atomic.Int64
		rt := spawn(t, host().WithHeaders(func(context.Context, string) (http.Header, error) {
			requests.Add(1)
			return nil, nil
		}))
		before := requests.Load()
		time.Sleep(time.Hour)
		if wantStateNow(t, rt, "a", commands.NeedsAuth); requests.Load() != before {
			t.Errorf("%d more requests in an hour", requests.Load()-before)
		}

		replied(t, commands.Connected)(spawn(t, host()).Authenticate(t.Context(), "a"))
		time.Sleep(time.Minute)
		wantStateNow(t, rt, "a", commands.Connected)
	})
}

// fullDisk is a token store that keeps nothing while it is full.
type fullDisk struct {
	oauth.Store
	full atomic.Bool
}

func (d *fullDisk) Update(ctx context.Context, key oauth.Key, change func([]byte) []byte) error {
	if !d.full.Load() {
		return d.Store.Update(ctx, key, change)
	}
	old, err := d.Load(ctx, key)
	change(old)
	return errors.Join(err, errors.New("no space left"))
}

func TestCloseSavesATokenThatTheStoreRefused(t *testing.T) {
	g, store := newGuarded(t, false), &fullDisk{Store: oauth.NewFileStore(t.TempDir())}
	rt := g.loggedIn(supervisor.MCP().WithTokenStore(store, ""))
	store.full.Store(true)
	g.issuer.ExpireAccess()
	g.ok(g.call(rt, "hello"))
	store.full.Store(false)
	g.ok(rt.Close())

	g.ok(g.call(g.spawn(supervisor.MCP().WithTokenStore(store, "")), "hello"))
	g.wantCount("refresh_token", 1)
}
