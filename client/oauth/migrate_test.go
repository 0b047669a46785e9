package oauth_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// version1Entry is an entry that has a login in the version 1 store.
type version1Entry struct{ Name, URL, Namespace, ClientID, Token string }

// version1Store returns a copy of the version 1 store, and its entries. Under
// synctest, whose clock starts in 2000, its tokens have not expired.
func version1Store(t *testing.T) (dir string, entries []version1Entry) {
	dir = t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/version1/tokens")))
	data, err := os.ReadFile("testdata/version1/entries.json")
	must(t, err)
	must(t, json.Unmarshal(data, &entries))
	return dir, entries
}

// options returns e's options. The issuers of the stored logins are long gone,
// so a function answers in their place.
func (e version1Entry) options(store oauth.Store) oauth.Options {
	return oauth.Options{
		Server:     config.Server{Name: e.Name, URL: e.URL, OAuth: config.OAuth{ClientID: e.ClientID}},
		Store:      store,
		Namespace:  e.Namespace,
		HTTPClient: &http.Client{Transport: roundTrip(func(*http.Request) (*http.Response, error) { return tokenAnswer(1), nil })},
	}
}

func wantToken(t *testing.T, opts oauth.Options, want string) {
	t.Helper()
	if got, err := oauth.New(opts).Token(t.Context()); got != want || err != nil {
		t.Errorf("%s has the token %q and the error %v, want %q", opts.Server.Name, got, err, want)
	}
}

// storedLogins returns the logins of each record in dir, by its current issuer.
func storedLogins(t *testing.T, dir string, wantVersion int) map[string]any {
	files, err := filepath.Glob(dir + "/*.json")
	must(t, err)
	all := map[string]any{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		var r struct {
			Version int    `json:"version"`
			Issuer  string `json:"issuer"`
			Logins  any    `json:"logins"`
		}
		must(t, json.Unmarshal(data, &r))
		if r.Version != wantVersion || all[r.Issuer] != nil {
			t.Errorf("want each record once, in version %d, and got %s", wantVersion, data)
		}
		all[r.Issuer] = r.Logins
	}
	return all
}

func TestOnlyTheRuntimesOwnUserTakesAVersion1Login(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir, entries := version1Store(t)
		own := entries[0].options(oauth.NewFileStore(dir))
		other := own
		other.User = "default"
		wantToken(t, other, "")
		must(t, oauth.New(other).Logout(t.Context()))
		storedLogins(t, dir, 1)
		wantToken(t, own, entries[0].Token)
	})
}

func TestAVersion1StoreOpensWhole(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir, entries := version1Store(t)
		before := storedLogins(t, dir, 1)
		for _, e := range entries {
			opts := e.options(oauth.NewFileStore(dir))
			wantToken(t, opts, e.Token)
			wantToken(t, opts, e.Token)
			opts.Server.Name = "added later"
			wantToken(t, opts, "")
		}
		if after := storedLogins(t, dir, 2); len(after) != len(entries) || !reflect.DeepEqual(before, after) {
			t.Errorf("the logins were\n%v\nand are\n%v", before, after)
		}
	})
}

func TestAMigratedLoginKeepsItsIDUntilItIsReplaced(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir, entries := version1Store(t)
		opts := entries[0].options(oauth.NewFileStore(dir))
		first, migrated := loginID(t, oauth.New(opts))
		if first == "" || !migrated {
			t.Fatalf("got %q and %v", first, migrated)
		}

		time.Sleep(50 * 365 * 24 * time.Hour)
		wantToken(t, opts, "1")
		if id, migrated := loginID(t, oauth.New(opts)); id != first || !migrated {
			t.Errorf("after a refresh, got %q and %v", id, migrated)
		}

		must(t, oauth.New(opts).Login(t.Context(), nil, &oauth2.Token{AccessToken: "new"}))
		if id, migrated := loginID(t, oauth.New(opts)); id == first || migrated {
			t.Errorf("after a login, got %q and %v", id, migrated)
		}
	})
}

func TestAVersion1LoginThatFitsSeveralEntriesWaits(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir, entries := version1Store(t)
		sole := false
		work := entries[0].options(oauth.NewFileStore(dir))
		work.SoleEntry = func() bool { return sole }
		home := work
		home.Server.Name = "home"
		wantToken(t, work, "")
		wantToken(t, home, "")
		storedLogins(t, dir, 1)

		must(t, oauth.New(work).Login(t.Context(), nil, &oauth2.Token{AccessToken: "work"}))
		sole = true
		wantToken(t, work, "work")
		must(t, oauth.New(work).Logout(t.Context()))
		wantToken(t, work, "")

		wantToken(t, home, entries[0].Token)
	})
}

// hostStore is a Store with one lock for all keys. It loses each write after
// the first few.
type hostStore struct {
	oauth.Store
	mu     sync.Mutex
	writes int
}

func (s *hostStore) Update(ctx context.Context, key oauth.Key, change func([]byte) []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writes > 0 {
		s.writes--
		return s.Store.Update(ctx, key, change)
	}
	old, err := s.Load(ctx, key)
	change(old)
	return errors.Join(err, errors.New("disk full"))
}

func TestAMigrationThatIsCutShortLosesNothing(t *testing.T) {
	for writes := range 4 {
		bubble.Test(t, func(t *testing.T) {
			dir, entries := version1Store(t)
			before := storedLogins(t, dir, 1)
			for _, e := range entries {
				wantToken(t, e.options(&hostStore{Store: oauth.NewFileStore(dir), writes: writes}), e.Token)
				wantToken(t, e.options(oauth.NewFileStore(dir)), e.Token)
			}
			if after := storedLogins(t, dir, 2); !reflect.DeepEqual(before, after) {
				t.Errorf("cut after %d writes, the logins are %v", writes, after)
			}
		})
	}
}

func TestOnlyOneOfManyConfigsTakesAVersion1Login(t *testing.T) {
	dir, entries := version1Store(t)
	var takers atomic.Int32
	var all sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		all.Go(func() {
			opts := entries[0].options(oauth.NewFileStore(dir))
			opts.Server.Name = name
			if id, _ := loginID(t, oauth.New(opts)); id != "" {
				takers.Add(1)
			}
		})
	}
	all.Wait()
	if takers.Load() != 1 {
		t.Errorf("%d entries have the login", takers.Load())
	}
}

func TestEntriesWithOneURLHaveTheirOwnLogins(t *testing.T) {
	w := newWorld(t)
	tokens := map[string]string{}
	for _, w.Server.Name = range []string{"work", "home"} {
		a := oauth.New(w.Options)
		must(t, a.Login(t.Context(), authtest.Person(), nil))
		tokens[w.Server.Name], _ = a.Token(t.Context())
	}
	wantToken(t, w.Options, tokens["home"])
	must(t, oauth.New(w.Options).Logout(t.Context()))
	w.Server.Name = "work"
	wantToken(t, w.Options, tokens["work"])
}
