package oauth_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// records returns the files that hold tokens.
func (w *world) records(t *testing.T) []string {
	files, err := filepath.Glob(w.dir + "/*.json")
	must(t, err)
	return slices.DeleteFunc(files, func(file string) bool {
		data, err := os.ReadFile(file)
		must(t, err)
		return strings.Contains(string(data), `"redirect_uri"`)
	})
}

func TestStoredTokensArePrivateAndKeptApart(t *testing.T) {
	w := newWorld(t)
	var told []string
	w.Server.OAuth, w.Namespace, w.Secret = knownClient, "../one", func(s string) { told = append(told, s) }
	token, _ := w.loggedIn(t).Token(t.Context())
	if !slices.Contains(told, token) || !slices.ContainsFunc(told, func(s string) bool { return strings.HasPrefix(s, "refresh-") }) {
		t.Errorf("only %q would be masked", told)
	}
	for path, want := range map[string]os.FileMode{w.dir: 0o700, w.records(t)[0]: 0o600} {
		if info, _ := os.Stat(path); info.Mode().Perm() != want && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
	}
	if data, _ := os.ReadFile(w.records(t)[0]); strings.Contains(string(data), authtest.ClientSecret) {
		t.Error("the configured secret was stored")
	}

	for name, change := range map[string]func(*oauth.Options){
		"name":      func(o *oauth.Options) { o.Server.Name = "renamed" },
		"namespace": func(o *oauth.Options) { o.Namespace = "two" },
		"URL":       func(o *oauth.Options) { o.Server.URL += "/other" },
		"client":    func(o *oauth.Options) { o.Server.OAuth.ClientID = "other" },
	} {
		opts := w.Options
		change(&opts)
		if got, _ := oauth.New(opts).Token(t.Context()); got != "" {
			t.Errorf("with another %s the token is %q", name, got)
		}
	}
}

func TestADamagedRecordAsksForALogin(t *testing.T) {
	for _, content := range []string{"", `{"version":1,"logins":{"`, "null", "[]"} {
		w := newWorld(t)
		w.loggedIn(t)
		must(t, os.WriteFile(w.records(t)[0], []byte(content), 0o600))
		if err := w.call(t.Context(), oauth.New(w.Options), "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
			t.Errorf("%q gave %v", content, err)
		}
		must(t, w.call(t.Context(), w.loggedIn(t), "hello"))
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.loggedIn(t)
	const newer = `{"version":3,"logins":[]}`
	must(t, os.WriteFile(w.records(t)[0], []byte(newer), 0o600))
	a := oauth.New(w.Options)
	wantText(t, w.call(t.Context(), a, "hello"), "version 3")
	wantText(t, a.Login(t.Context(), nil, nil), "version 3")
	if data, _ := os.ReadFile(w.records(t)[0]); string(data) != newer {
		t.Errorf("it became %s", data)
	}
}

// fullDisk loses writes while full is set.
type fullDisk struct {
	stored
	full bool
}

func (s *fullDisk) Update(ctx context.Context, key oauth.Key, change func([]byte) []byte) error {
	if !s.full {
		return s.stored.Update(ctx, key, change)
	}
	change(s.data)
	return errors.New("disk full")
}

func TestAFullDiskLosesNoLogin(t *testing.T) {
	w, disk := newWorld(t), &fullDisk{}
	w.Store = disk
	a := w.loggedIn(t)
	for _, disk.full = range []bool{true, true, false} {
		w.issuer.ExpireAccess()
		must(t, w.call(t.Context(), a, "hello"))
	}
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
	wantCount(t, w.issuer, "refresh_token", 3)

	disk.full = true
	wantText(t, a.Login(t.Context(), nil, nil), "disk full")
}

func TestALockHoldsUpOnlyItsKey(t *testing.T) {
	store, held := oauth.NewFileStore(t.TempDir()), oauth.Key{Server: "held"}
	keep := func(old []byte) []byte { return old }
	must(t, store.Update(t.Context(), held, func([]byte) []byte {
		must(t, store.Update(t.Context(), oauth.Key{Server: "free"}, keep))
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		defer cancel()
		if err := store.Update(ctx, held, keep); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		return nil
	}))
}
