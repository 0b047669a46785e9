package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

// replica is Logins with a runtime that only goes through a handler's steps, so
// that time can be simulated. The gateway's tests have the real runtime and an issuer.
type replica struct {
	*Logins
	t     *testing.T
	store *cuttableStore
	// accounts holds, by user, the issuer's code of each login that counted.
	accounts sync.Map
}

// cuttableStore is a store that a replica can lose. To the others, it is then dead.
type cuttableStore struct {
	oauth.Store
	cut atomic.Bool
}

func (s *cuttableStore) Update(ctx context.Context, key oauth.Key, change func([]byte) []byte) error {
	if s.cut.Load() {
		return errors.New("cut off")
	}
	return s.Store.Update(ctx, key, change)
}

// withReplicas runs a test with two replicas on one store.
func withReplicas(t *testing.T, test func(t *testing.T, a, b *replica)) {
	bubble.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		spawn := func(f func()) bool {
			running.Go(f)
			return true
		}
		shared := oauth.NewMemoryStore()
		start := func() *replica {
			store := &cuttableStore{Store: shared}
			return &replica{Logins: New(t.Context(), Config{Store: store, Go: spawn, Log: zap.NewNop()}), t: t, store: store}
		}
		test(t, start(), start())
	})
}

func (r *replica) tryBegin(user, server string) (string, error) {
	authenticate := func(ctx context.Context, h commands.OAuthHandler) error {
		query, err := h.Grant(server).Fetch(ctx, commands.OAuthLogin{URL: "https://issuer.example/authorize?state=own"})
		if err != nil {
			return err
		}
		if query.Get("state") != "own" || query.Get("code") == "" {
			return errors.New("refused")
		}
		if err := h.(oauth.Confirmer).Confirm(ctx, server); err != nil {
			return err
		}
		r.accounts.Store(user, query.Get("code"))
		return nil
	}
	return r.Begin(r.t.Context(), Request{User: user, Server: server, Authenticate: authenticate})
}

func (r *replica) begin(user, server string) string {
	r.t.Helper()
	page, err := r.tryBegin(user, server)
	wantError(r.t, err, nil)
	return page
}

func (r *replica) get(query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+query, nil))
	return w
}

// redirect comes back from page with further parameters.
func (r *replica) redirect(page, params string) *httptest.ResponseRecorder {
	u, _ := url.Parse(page)
	return r.get("state=" + u.Query().Get("state") + "&" + params)
}

func codeIn(w *httptest.ResponseRecorder) string {
	return regexp.MustCompile(`[A-Z2-7]{4}-[A-Z2-7]{4}`).FindString(w.Body.String())
}

func (r *replica) confirm(user, code string) error { return r.Confirm(r.t.Context(), user, "s", code) }

// stored returns all that the store holds.
func (r *replica) stored() (all string) {
	for i := range r.shards {
		data, _ := r.shards[i].loadBytes(r.t.Context())
		all += string(data)
	}
	return all
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestAnyReplicaTakesAnyStep(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		page := a.begin("alice", "s")
		time.Sleep(Life - time.Minute)
		want(t, "the URL when asked again", b.begin("alice", "s"), page)
		wantError(t, b.confirm("alice", "AAAA-AAAA"), ErrNoCodeYet)

		code := codeIn(b.redirect(page, "code=secret"))
		want(t, "the code after a reload", codeIn(a.redirect(page, "code=secret")), code)
		wantError(t, b.confirm("alice", " "+strings.ToLower(strings.ReplaceAll(code, "-", " "))), nil)
		account, _ := a.accounts.Load("alice")
		want(t, "the account", account, "secret")

		stages, err := b.Stages(t.Context(), "alice")
		wantError(t, err, nil)
		want(t, "the stage", stages["s"], JustDone)
		want(t, "a secret is left", strings.Contains(b.stored(), code) || strings.Contains(b.stored(), "secret"), false)
		time.Sleep(doneLife + time.Second)
		wantError(t, b.Sweep(t.Context()), nil)
		want(t, "the store", b.stored(), "")
	})
}

func TestAForwardedLinkAttachesNoAccount(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		page := a.begin("alice", "s")
		code := codeIn(b.redirect(page, "code=bobs"))
		wantError(t, b.confirm("bob", code), ErrEnded)

		second := b.redirect(page, "code=alices")
		want(t, "a second visitor's code", codeIn(second), "")
		wantError(t, b.confirm("alice", code), ErrEnded)
		time.Sleep(time.Second)
		_, attached := a.accounts.Load("alice")
		want(t, "an account was attached", attached, false)
	})
}

func TestFewCodesCanBeTried(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		code := codeIn(a.redirect(a.begin("alice", "s"), "code=x"))
		for range maxWrongCodes - 1 {
			wantError(t, b.confirm("alice", "wrong"), ErrWrongCode)
		}
		wantError(t, a.confirm("alice", ""), ErrLastWrongCode)
		wantError(t, a.confirm("alice", code), ErrEnded)
	})
}

func TestALoginExpires(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		page := a.begin("alice", "s")
		time.Sleep(Life + time.Second)
		want(t, "the store", b.stored(), "")
		want(t, "the status", b.redirect(page, "code=x").Code, http.StatusBadRequest)
	})
}

func TestARefusedLoginMakesWayAtOnce(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		page := a.begin("alice", "s")
		want(t, "the status", b.redirect(page, "error=access_denied").Code, http.StatusForbidden)
		next := b.begin("alice", "s")
		want(t, "the URL is new", next != page, true)
		wantError(t, a.confirm("alice", codeIn(a.redirect(next, "code=x"))), nil)
	})
}

func TestALoginEndsWithItsReplicasLease(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		page := a.begin("alice", "s")
		a.begin("bob", "s")
		a.store.cut.Store(true)
		time.Sleep(lease + time.Second)

		wantError(t, b.Sweep(t.Context()), nil)
		want(t, "the store", b.stored(), "")
		next := b.begin("alice", "s")
		want(t, "the URL is new", next != page, true)
		wantError(t, b.confirm("alice", codeIn(b.redirect(next, "code=x"))), nil)
	})
}

func TestOpenLoginsAreBounded(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, b *replica) {
		for i := range MaxPerUser {
			a.begin("alice", fmt.Sprint("s", i))
		}
		_, err := b.tryBegin("alice", "one more")
		wantError(t, err, ErrTooMany)

		open := MaxPerUser
		for i := 0; open <= maxPerShard; i++ {
			user := fmt.Sprint("user", i)
			if b.shardOf(user) != b.shardOf("alice") {
				continue
			}
			_, err = b.tryBegin(user, "s")
			open++
			want(t, fmt.Sprint("login ", open, " is refused"), errors.Is(err, ErrTooMany), open > maxPerShard)
		}
	})
}

func TestThePageIsInert(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, _ *replica) {
		page := a.begin("alice", "<script>")
		for _, query := range []string{"", "state=-1-x", "state=99-x", "state=0-", "state=" + strings.Repeat("x", maxRedirect)} {
			want(t, "a stray request is refused", a.get(query).Code/100, 4)
		}
		w := a.redirect(page, "code=x")
		want(t, "the status", w.Code, http.StatusOK)
		want(t, "the name is escaped", strings.Contains(w.Body.String(), "to &lt;script&gt;"), true)
		want(t, "caching", w.Header().Get("Cache-Control"), "no-store")
		want(t, "the referrer", w.Header().Get("Referrer-Policy"), "no-referrer")
		want(t, "the policy", w.Header().Get("Content-Security-Policy"), "default-src 'none'; frame-ancestors 'none'")
	})
}

func TestADamagedRecordIsReplacedAndANewerOneLeftAlone(t *testing.T) {
	withReplicas(t, func(t *testing.T, a, _ *replica) {
		put := func(data string) {
			wantError(t, a.store.Update(t.Context(), a.shardOf("alice").key, func([]byte) []byte { return []byte(data) }), nil)
		}
		put(`{"version":2}`)
		_, err := a.tryBegin("alice", "s")
		want(t, "the error names the version", strings.Contains(fmt.Sprint(err), "version 2"), true)
		want(t, "sweeping fails", a.Sweep(t.Context()) != nil, true)
		want(t, "the store", a.stored(), `{"version":2}`)

		put(`{"version":1,"logins":[null,`)
		a.begin("alice", "s")
	})
}
