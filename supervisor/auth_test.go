package supervisor_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// guarded is a server named "hosted" that wants a login.
type guarded struct {
	*testing.T
	issuer *authtest.Issuer
	server *authtest.Server
	entry  config.Server
}

func newGuarded(t *testing.T, sessions bool) *guarded {
	g := &guarded{T: t, issuer: authtest.NewIssuer(t)}
	g.server = authtest.NewServer(t, g.issuer, sessions)
	g.entry = config.Server{Name: "hosted", URL: g.server.URL}
	return g
}

func guardedInBothEras(t *testing.T, test func(*guarded)) {
	t.Run("legacy", func(t *testing.T) { test(newGuarded(t, true)) })
	t.Run("modern", func(t *testing.T) { test(newGuarded(t, false)) })
}

func (g *guarded) spawn(b *supervisor.Builder) *supervisor.Runtime {
	g.Helper()
	rt, err := b.WithServers(g.entry).Spawn(g.Context())
	g.ok(err)
	g.Cleanup(func() { _ = rt.Close() })
	return rt
}

func (g *guarded) loggedIn(b *supervisor.Builder) *supervisor.Runtime {
	g.Helper()
	rt := g.spawn(b.WithOAuthHandler(authtest.Person()))
	_, err := rt.Authenticate(g.Context(), "hosted")
	g.ok(err)
	return rt
}

func (g *guarded) ok(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

func (g *guarded) call(rt *supervisor.Runtime, tool string) error {
	res, err := rt.Call(g.Context(), "hosted__"+tool, nil)
	if err == nil && res.Text() != tool {
		return fmt.Errorf("%s answered %q", tool, res.Text())
	}
	return err
}

func (g *guarded) callTogether(rt *supervisor.Runtime, n int) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if err := g.call(rt, "hello"); err != nil {
				g.Error(err)
			}
		})
	}
	calls.Wait()
}

func (g *guarded) wantNeedsAuth(err error) {
	g.Helper()
	if !errors.Is(err, commands.ErrNeedsAuth) || !errors.Is(err, commands.ErrNotSent) {
		g.Fatalf("got %v, want a call that was not sent for want of a login", err)
	}
}

func (g *guarded) await(rt *supervisor.Runtime, state commands.State) {
	g.Helper()
	ctx, cancel := context.WithTimeout(g.Context(), 20*time.Second)
	defer cancel()
	for change := range rt.WatchStatus(ctx) {
		if change.Server == "hosted" && change.State == state {
			return
		}
	}
	g.Fatalf("never became %s: %+v", state, rt.Statuses())
}

func (g *guarded) wantCount(what string, want int) {
	g.Helper()
	if got := g.issuer.Count(what); got != want {
		g.Errorf("the issuer saw %s %d times, want %d", what, got, want)
	}
}

func TestOAuthLoginThroughTheElicitationChannel(t *testing.T) {
	guardedInBothEras(t, func(g *guarded) {
		rt := g.spawn(supervisor.MCP().WithOAuthHandler(oauth.Elicit()).RegisterInMemoryServer("other", newGreeter))
		g.await(rt, commands.NeedsAuth)
		g.wantNeedsAuth(g.call(rt, "hello"))
		g.wantCount("/register", 0)

		questions, login := rt.Elicitations(), commands.NewAuthenticate(g.Context(), "hosted")
		rt.Commands() <- login
		q := <-questions
		if !q.Login || q.Server != "hosted" {
			g.Fatalf("the question is %+v", q.Question)
		}
		// The person takes their time, and holds up nothing.
		g.wantNeedsAuth(g.call(rt, "hello"))
		_, err := rt.Restart(g.Context(), "other")
		g.ok(err)

		g.ok(authtest.Visit(g.Context(), q.URL))
		if status, err := login.Wait(); err != nil || status.State != commands.Connected || status.Tools != 3 {
			g.Fatalf("got %+v and %v", status, err)
		}
		<-q.Done()
		g.ok(g.call(rt, "hello"))
	})
}

func TestOAuthLoginWithTheCommandsOwnMeans(t *testing.T) {
	g := newGuarded(t, false)
	rt := g.spawn(supervisor.MCP())
	if _, err := rt.Authenticate(g.Context(), "hosted"); err == nil || !strings.Contains(err.Error(), "no OAuth handler") {
		t.Errorf("with no handler: %v", err)
	}
	for _, login := range []*commands.Authenticate{
		commands.NewAuthenticateWith(g.Context(), "hosted", authtest.Person()),
		commands.NewAuthenticateToken(g.Context(), "hosted", g.issuer.Mint(g.server.URL, "read")),
	} {
		rt.Commands() <- login
		_, err := login.Wait()
		g.ok(err)
		g.ok(g.call(rt, "hello"))
		if status, err := rt.Logout(g.Context(), "hosted"); err != nil || status.State != commands.NeedsAuth {
			t.Fatalf("logging out gave %+v and %v", status, err)
		}
		g.wantNeedsAuth(g.call(rt, "hello"))
	}
}

func TestOAuthRefreshComesBeforeAPerson(t *testing.T) {
	guardedInBothEras(t, func(g *guarded) {
		core, logs := observer.New(zap.DebugLevel)
		rt := g.loggedIn(supervisor.MCP().WithLogger(zap.New(core)))
		g.issuer.ExpireAccess()
		g.callTogether(rt, 20)
		g.wantCount("refresh_token", 1)
		if ran := g.server.Ran.Load(); ran != 20 {
			g.Errorf("20 calls ran %d times", ran)
		}

		g.issuer.RevokeAll()
		g.wantNeedsAuth(g.call(rt, "hello"))
		g.await(rt, commands.NeedsAuth)
		if len(rt.Tools()) != 3 {
			g.Errorf("the tools became %v", rt.Tools())
		}
		_, err := rt.Authenticate(g.Context(), "hosted")
		g.ok(err)
		takeLoss(g.T, rt, "hosted__hello")
		g.ok(g.call(rt, "hello"))

		rt.Close() // which waits for the log
		for _, entry := range logs.All() {
			if line := fmt.Sprint(entry.Message, entry.ContextMap()); strings.Contains(line, "access-") || strings.Contains(line, "refresh-") {
				g.Errorf("a token was logged: %s", line)
			}
		}
	})
}

func TestOAuthStepUpFailsOnlyItsCall(t *testing.T) {
	guardedInBothEras(t, func(g *guarded) {
		rt := g.loggedIn(supervisor.MCP())
		before := rt.Statuses()[0]
		g.wantNeedsAuth(g.call(rt, "erase"))
		if err := g.call(rt, "forbidden"); !errors.Is(err, commands.ErrOutcomeUnknown) || errors.Is(err, commands.ErrNeedsAuth) {
			g.Errorf("a plain 403 gave %v", err)
		}
		g.ok(g.call(rt, "hello"))
		if after := rt.Statuses()[0]; after.State != commands.Connected || !after.Since.Equal(before.Since) {
			g.Errorf("the status became %+v", after)
		}

		_, err := rt.Authenticate(g.Context(), "hosted")
		g.ok(err)
		takeLoss(g.T, rt, "hosted__hello")
		g.ok(g.call(rt, "erase"))
		g.ok(g.call(rt, "hello"))
	})
}

func TestOAuthOutageOfTheIssuerIsNoLogout(t *testing.T) {
	guardedInBothEras(t, func(g *guarded) {
		rt := g.loggedIn(supervisor.MCP())
		g.issuer.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusBadGateway)
			return true
		})
		g.issuer.ExpireAccess()
		if err := g.call(rt, "hello"); !errors.Is(err, commands.ErrNotSent) || errors.Is(err, commands.ErrNeedsAuth) {
			g.Errorf("got %v", err)
		}
		g.issuer.Intercept(nil)
		g.ok(g.call(rt, "hello"))
	})
}

func TestOAuthDaemonNeedsNoCommand(t *testing.T) {
	guardedInBothEras(t, func(g *guarded) {
		g.entry.OAuth = config.OAuth{ClientID: authtest.ClientID, ClientSecret: authtest.ClientSecret}
		rt := g.spawn(supervisor.MCP().WithOAuthHandler(oauth.ClientCredentials()).RequireAll())
		g.issuer.RevokeAll()
		g.callTogether(rt, 20)
		g.wantCount("client_credentials", 2)
		g.ok(g.call(rt, "erase"))
	})
}

func TestOAuthWorkloadsJWTServesOtherUsersOnlyIfShared(t *testing.T) {
	for _, source := range []string{"file", "handler"} {
		for _, shared := range []bool{false, true} {
			t.Run(fmt.Sprint(source, " shared=", shared), func(t *testing.T) {
				guardedInBothEras(t, func(g *guarded) {
					jwt := g.issuer.TrustedJWT(g.issuer.URL)
					g.entry.Shared, g.entry.OAuth.Grant = shared, config.GrantJWTBearer
					b := supervisor.MCP().RequireAll()
					if source == "file" {
						g.entry.OAuth.AssertionFile = filepath.Join(g.TempDir(), "jwt")
						g.ok(os.WriteFile(g.entry.OAuth.AssertionFile, []byte(jwt), 0o600))
					} else {
						b = b.WithOAuthHandler(oauth.WorkloadIdentity(func(context.Context, string) (string, error) { return jwt, nil }))
					}
					rt := g.spawn(b)
					g.ok(g.call(rt, "hello"))

					_, err := rt.User("ann").Call(g.Context(), "hosted__hello", nil)
					if shared {
						g.ok(err)
						return
					}
					g.wantNeedsAuth(err)
					_, err = rt.User("ann").Authenticate(g.Context(), "hosted")
					if err == nil || !strings.Contains(err.Error(), `"shared": true`) {
						g.Errorf("got %v, want the advice to share the entry", err)
					}
					g.wantCount(authtest.JWTBearer, 1)
				})
			})
		}
	}
}

func TestOAuthEachUserLogsInWithTheirOwnJWT(t *testing.T) {
	for _, source := range []string{"file", "handler"} {
		t.Run(source, func(t *testing.T) {
			g, dir := newGuarded(t, false), t.TempDir()
			jwts := map[string]string{"ann": g.issuer.TrustedJWT(g.issuer.URL), "bob": g.issuer.TrustedJWT(g.issuer.URL)}
			g.entry.Lazy, g.entry.OAuth.Grant = true, config.GrantJWTBearer
			b := supervisor.MCP()
			if source == "file" {
				g.entry.OAuth.AssertionFile = filepath.Join(dir, "${user.id}")
				for user, jwt := range jwts {
					g.ok(os.WriteFile(filepath.Join(dir, user), []byte(jwt), 0o600))
				}
			} else {
				b = b.WithOAuthHandler(commands.OAuthGrant{Identity: func(_ context.Context, _, user string) (string, error) {
					if jwts[user] == "" {
						return "", commands.ErrNeedsAuth
					}
					return jwts[user], nil
				}})
			}
			rt := g.spawn(b)
			for user, jwt := range jwts {
				_, err := rt.User(user).Call(g.Context(), "hosted__hello", nil)
				g.ok(err)
				if g.issuer.Last("/token").Form.Get("assertion") != jwt {
					t.Errorf("%s logged in with another's JWT", user)
				}
			}
		})
	}
}

func TestOAuthStoreIsSharedWithinANamespace(t *testing.T) {
	g, store := newGuarded(t, false), oauth.NewFileStore(t.TempDir())
	g.entry.Restart = config.Restart{MinDelay: time.Millisecond, MaxDelay: 20 * time.Millisecond}
	waiting := g.spawn(supervisor.MCP().WithTokenStore(store, "one"))
	g.await(waiting, commands.NeedsAuth)
	g.loggedIn(supervisor.MCP().WithTokenStore(store, "one"))
	g.await(waiting, commands.Connected)
	g.wantNeedsAuth(g.call(g.spawn(supervisor.MCP().WithTokenStore(store, "two")), "hello"))

	g.entry.Disabled = true
	_, err := g.spawn(supervisor.MCP().WithTokenStore(store, "one")).Logout(g.Context(), "hosted")
	g.ok(err)
	g.wantNeedsAuth(g.call(waiting, "hello"))
}

func TestOAuthLeavesAnEntrysOwnHeaderAlone(t *testing.T) {
	g := newGuarded(t, false)
	g.entry.Headers = map[string]string{"authorization": "Bearer " + g.issuer.Mint(g.server.URL, "read").AccessToken}
	rt := g.spawn(supervisor.MCP().WithOAuthHandler(authtest.Person()))
	g.ok(g.call(rt, "hello"))
	if _, err := rt.Authenticate(g.Context(), "hosted"); err == nil || !strings.Contains(err.Error(), "Authorization header") {
		t.Errorf("got %v", err)
	}
}

func TestOAuthLoginEndsWithItsServer(t *testing.T) {
	for name, end := range map[string]func(*supervisor.Runtime){
		"close":  func(rt *supervisor.Runtime) { _ = rt.Close() },
		"remove": func(rt *supervisor.Runtime) { _, _ = rt.Remove(t.Context(), "hosted") },
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, false)
			rt := g.spawn(supervisor.MCP().WithOAuthHandler(oauth.Elicit()))
			questions, login := rt.Elicitations(), commands.NewAuthenticate(t.Context(), "hosted")
			rt.Commands() <- login
			q := <-questions
			end(rt)

			page, _ := url.Parse(q.URL)
			callback, _ := url.Parse(page.Query().Get("redirect_uri"))
			if conn, err := net.Dial("tcp", callback.Host); err == nil {
				conn.Close()
				t.Error("the callback port is still open")
			}
			if _, err := login.Wait(); err == nil {
				t.Error("the login succeeded")
			}
			<-q.Done()
		})
	}
}

func TestOAuthRefreshesOnceAcrossProcesses(t *testing.T) {
	const processes, calls, rounds = 5, 20, 3
	if dir := os.Getenv("OAUTH_TEST_STORE"); dir != "" {
		g := &guarded{T: t, entry: config.Server{Name: "hosted", URL: os.Getenv("OAUTH_TEST_URL")}}
		rt := g.spawn(supervisor.MCP().WithTokenStore(oauth.NewFileStore(dir), "").RequireAll())
		for orders := bufio.NewScanner(os.Stdin); ; g.callTogether(rt, calls) {
			if fmt.Println("ready"); !orders.Scan() {
				return
			}
		}
	}

	g, dir := newGuarded(t, false), t.TempDir()
	g.ok(g.loggedIn(supervisor.MCP().WithTokenStore(oauth.NewFileStore(dir), "")).Close())
	// A slow issuer gives every process the time to try a refresh of its own.
	g.issuer.Intercept(func(http.ResponseWriter, *http.Request) bool { time.Sleep(100 * time.Millisecond); return false })

	var orders []io.Writer
	var answers []*bufio.Reader
	for range processes {
		host := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		host.Env = append(os.Environ(), "OAUTH_TEST_STORE="+dir, "OAUTH_TEST_URL="+g.server.URL, "GORACE=atexit_sleep_ms=0")
		in, _ := host.StdinPipe()
		out, _ := host.StdoutPipe()
		g.ok(host.Start())
		defer func() {
			in.Close()
			rest, _ := io.ReadAll(out)
			if err := host.Wait(); err != nil {
				t.Errorf("a host ended with %v: %s", err, rest)
			}
		}()
		orders, answers = append(orders, in), append(answers, bufio.NewReader(out))
	}
	awaitHosts := func() {
		for _, answer := range answers {
			if line, err := answer.ReadString('\n'); line != "ready\n" {
				t.Fatalf("a host said %q: %v", line, err)
			}
		}
	}
	awaitHosts()
	for round := 1; round <= rounds; round++ {
		g.issuer.ExpireAccess()
		for _, order := range orders {
			fmt.Fprintln(order)
		}
		awaitHosts()
		g.wantCount("refresh_token", round)
	}
	if ran := g.server.Ran.Load(); ran != processes*calls*rounds {
		t.Errorf("%d calls ran", ran)
	}
	g.ok(g.call(g.spawn(supervisor.MCP().WithTokenStore(oauth.NewFileStore(dir), "")), "hello"))
	g.wantCount("refresh_token", rounds)
}
