package oauth_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var knownClient = config.OAuth{ClientID: authtest.ClientID, ClientSecret: authtest.ClientSecret}

// world is a guarded server and the options to reach it, with a file store.
type world struct {
	oauth.Options
	issuer *authtest.Issuer
	server *authtest.Server
	dir    string
}

func newWorld(t *testing.T) *world {
	w := &world{issuer: authtest.NewIssuer(t), dir: t.TempDir() + "/tokens"}
	w.server = authtest.NewServer(t, w.issuer, false)
	w.Options = oauth.Options{
		Server:  config.Server{Name: "guarded", URL: w.server.URL},
		Handler: authtest.Person(),
		Store:   oauth.NewFileStore(w.dir),
	}
	return w
}

func (w *world) loggedIn(t *testing.T) *oauth.Authorizer {
	t.Helper()
	a := oauth.New(w.Options)
	must(t, a.Login(t.Context(), nil, nil))
	return a
}

// call does what a transport does with an Authorizer.
func (w *world) call(ctx context.Context, a *oauth.Authorizer, tool string) error {
	for range 3 {
		token, err := a.Token(ctx)
		if err != nil {
			return err
		}
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`, tool)
		req, _ := http.NewRequest(http.MethodPost, w.server.URL, strings.NewReader(body))
		req.Close = true
		req.Header = http.Header{
			"Authorization": {"Bearer " + token},
			"Content-Type":  {"application/json"},
			"Accept":        {"application/json, text/event-stream"},
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		resp.Body.Close()
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		if err := a.Rejected(ctx, token, resp); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s was rejected three times", tool)
}

// answer gives every request the same answer, in JSON or HTML.
func answer(status int, body string) authtest.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		if strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	}
}

func together(n int, f func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(f)
	}
	all.Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func wantCount(t *testing.T, issuer *authtest.Issuer, what string, want int) {
	t.Helper()
	if got := issuer.Count(what); got != want {
		t.Errorf("the issuer saw %s %d times, want %d", what, got, want)
	}
}
