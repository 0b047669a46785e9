package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	cookieName   = "webchat"
	callbackPath = "/oauth/callback"
)

//go:embed index.html page.js page.css
var page embed.FS

// server is the web side of one runtime, which all users share.
type server struct {
	site     *url.URL // where browsers find it
	rt       *supervisor.Runtime
	users    *users
	callback *oauth.Callback
}

func newServer(ctx context.Context, servers *supervisor.Builder, m model, site *url.URL) (*server, error) {
	callback := oauth.NewCallback(site.JoinPath(callbackPath).String())
	rt, err := servers.
		WithOAuthHandler(callback). // a login arrives as one more question
		WithStartWait(0).           // the page is up while servers start
		Spawn(ctx)
	if err != nil {
		return nil, err
	}
	return &server{site: site, rt: rt, users: newUsers(rt, m), callback: callback}, nil
}

func (s *server) close() {
	s.users.endAll()
	s.rt.Close()
}

// handler has the routes. A POST only starts something: what comes of it arrives on the event stream.
func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.HandleFunc("POST /join", s.join)
	mux.Handle("GET /events", s.asUser(streamEvents))
	mux.Handle("POST /say", s.asUser(action((*user).say)))
	mux.Handle("POST /call", s.asUser(action((*user).call)))
	mux.Handle("POST /answer", s.asUser(action((*user).answer)))
	mux.Handle("POST /login", s.asUser(action((*user).login)))
	mux.Handle("POST /stop", s.asUser(action((*user).stop)))
	mux.Handle("GET "+callbackPath, s.asUser(s.finishLogin))
	return protect(s.site, mux)
}

// join makes a browser a user, unless it is one. It is a POST, so that another site cannot use up the places.
func (s *server) join(w http.ResponseWriter, req *http.Request) {
	if u, leave := s.users.visit(tokenOf(req)); u != nil {
		leave()
		return
	}
	token, err := s.users.add()
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	http.SetCookie(w, &http.Cookie{
		Name:     cookieName,
		Value:    token,
		Path:     "/",
		HttpOnly: true,
		Secure:   s.site.Scheme == "https",
		SameSite: http.SameSiteLaxMode, // with Strict, the redirect that ends a login would lack it
	})
}

func tokenOf(req *http.Request) string {
	cookie, err := req.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}

type userHandler func(w http.ResponseWriter, req *http.Request, u *user)

// asUser finds the request's user. Put your own sign-in here.
func (s *server) asUser(next userHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		u, leave := s.users.visit(tokenOf(req))
		if u == nil {
			refuse(w, http.StatusUnauthorized, errors.New("this browser has no chat: open or reload the page"))
			return
		}
		defer leave()
		next(w, req, u)
	}
}

// action serves a method of user, whose argument is the request's JSON.
func action[In any](do func(*user, In) error) userHandler {
	return func(w http.ResponseWriter, req *http.Request, u *user) {
		var in In
		if err := json.NewDecoder(req.Body).Decode(&in); err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		if err := do(u, in); err != nil {
			refuse(w, http.StatusUnprocessableEntity, err)
		}
	}
}

// refusal is the body of an error.
type refusal struct {
	Error  string            `json:"error"`
	Fields map[string]string `json:"fields,omitempty"` // what is wrong with each field of a form
}

func refuse(w http.ResponseWriter, status int, err error) {
	body := refusal{Error: err.Error()}
	if invalid, ok := errors.AsType[*commands.FormError](err); ok {
		body.Fields = invalid.Fields
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
