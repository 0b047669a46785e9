package main

import (
	"context"
	"net/http"
	"net/url"
)

type loginRequest struct{ Server string }

// login starts a login, whose link reaches the page as a question.
func (u *user) login(in loginRequest) error {
	return u.start("Log in to "+in.Server, func(ctx context.Context) error {
		if _, known := u.view.Status(in.Server); known {
			u.loggedIn[in.Server] = true // a login that fails late may still have left a token
		}
		if _, err := u.view.Authenticate(ctx, in.Server); err != nil {
			return err
		}
		u.transcript.add(note, "Logged in to "+in.Server+".")
		return nil
	})
}

// finishLogin takes the issuer's redirect, but only from the browser that was shown the link.
// Otherwise a user could forward their link, and get the account of whoever follows it.
func (s *server) finishLogin(w http.ResponseWriter, req *http.Request, u *user) {
	if !u.awaitsLogin(req.URL.Query().Get("state")) {
		http.Error(w, "This login was not started in this browser, or is over. Start it again from the chat.", http.StatusForbidden)
		return
	}
	s.callback.ServeHTTP(w, req)
}

// awaitsLogin reports whether one of the user's open questions is a login with this OAuth state.
// The page never accepts a login's question, so that stays open until the login ends.
func (u *user) awaitsLogin(state string) bool {
	for _, question := range u.view.Questions() {
		link, err := url.Parse(question.URL)
		// Without the test of Login, a server could vouch for any state with a link of its own.
		if err == nil && question.Login && link.Query().Get("state") == state {
			return true
		}
	}
	return false
}
