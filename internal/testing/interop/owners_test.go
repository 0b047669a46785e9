//go:build interop && unix

package interop_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEachSeesOnlyTheirOwnPage(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<!doctype html><h1>The page of %s</h1>", filepath.Base(r.URL.Path))
	}))
	defer site.Close()

	for _, f := range frontends {
		t.Run(f.name, func(t *testing.T) {
			connect := f.start(t, playwright(t), "alice", "bob")
			agents := map[string]agent{"alice-at-work": connect("alice", nil), "bob": connect("bob", nil)}
			if f.hasSessions {
				agents["alice-at-home"] = connect("alice", nil)
			}

			for name, a := range agents {
				a.text(t, "s__browser_navigate", fmt.Sprintf(`{"url":"%s/%s"}`, site.URL, name))
			}
			for name, a := range agents {
				page := a.text(t, "s__browser_snapshot", `{}`)
				wantText(t, page, "The page of "+name)
				for other := range agents {
					if other != name && strings.Contains(page, site.URL+"/"+other) {
						t.Errorf("%s sees the page of %s:\n%s", name, other, page)
					}
				}
			}
		})
	}
}

// playwright returns Playwright's server on the system's Chromium, which can reach only loopback.
func playwright(t *testing.T) entry {
	dir := t.TempDir()
	launch := map[string]any{
		"executablePath":  findProgram(t, "chromium", "chromium"),
		"chromiumSandbox": os.Geteuid() != 0, // Chromium has none for root.
		"args":            []string{"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"},
	}
	settings := must(json.Marshal(map[string]any{"browser": map[string]any{"browserName": "chromium", "launchOptions": launch}}))
	check(t, os.WriteFile(filepath.Join(dir, "playwright.json"), settings, 0o600))
	return entry{
		Command: npmProgram("playwright-mcp"),
		Args:    []string{"--isolated", "--headless", "--config", "playwright.json"},
		Env:     map[string]string{"HOME": dir},
		Cwd:     dir,
	}
}

// A legacy server's question does not say which call it belongs to. Each user
// answers with their name, so a question that strayed shows in another's result.
func TestTwentyUsersEachGetTheirOwnQuestion(t *testing.T) {
	users := make([]string, 20)
	for i := range users {
		users[i] = fmt.Sprintf("user-%02d", i)
	}

	for _, f := range frontends {
		t.Run(f.name, func(t *testing.T) {
			connect := f.start(t, entry{Command: npmProgram("mcp-server-everything")}, users...)
			ctx := bounded(t)
			var open atomic.Int32
			allOpen := make(chan struct{})

			var calls sync.WaitGroup
			defer calls.Wait()
			for _, user := range users {
				a := connect(user, func(message string) map[string]any {
					wantText(t, message, "Please provide inputs")
					if int(open.Add(1)) == len(users) {
						close(allOpen)
					}
					select {
					case <-allOpen:
					case <-ctx.Done():
						t.Errorf("only %d questions were open at once", open.Load())
					}
					return map[string]any{"name": user}
				})
				calls.Go(func() {
					text, err := a(ctx, "s__trigger-elicitation-request", `{}`)
					if err != nil {
						t.Errorf("%s: %v", user, err)
					}
					wantText(t, text, "- Name: "+user)
				})
			}
		})
	}
}
