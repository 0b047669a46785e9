package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
)

const (
	// maxRedirect bounds what a redirect can put in the store.
	maxRedirect = 8 << 10
	// redirectWait bounds a redirect's wait for the store.
	redirectWait = 10 * time.Second
)

func formatState(shard int, id string) string { return fmt.Sprintf("%d-%s", shard, id) }

func parseState(state string) (shard int, id string, ok bool) {
	number, id, _ := strings.Cut(state, "-")
	shard, err := strconv.Atoi(number)
	return shard, id, err == nil && shard >= 0 && shard < shardCount
}

// ServeHTTP takes an issuer's redirect, and shows the login's code. It needs no
// token. A request without the state of an open login changes nothing.
func (ls *Logins) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if len(req.URL.RawQuery) > maxRedirect {
		showProblem(w, http.StatusRequestURITooLong, "The address of this page is too long.")
		return
	}
	ctx, cancel := context.WithTimeout(req.Context(), redirectWait)
	defer cancel()
	switch e, err := ls.takeRedirect(ctx, req.URL.Query()); {
	case errors.Is(err, ErrEnded):
		showProblem(w, http.StatusBadRequest, "This link has expired or was already used. Ask your assistant to log in again.")
	case err != nil:
		ls.log.Error("a login's redirect could not be stored", zap.Error(err))
		showProblem(w, http.StatusServiceUnavailable, "The login cannot be taken at the moment. Load this page again.")
	case e.Code == "":
		showProblem(w, http.StatusForbidden, "The login was refused. You can close this page.")
	default:
		showCode(w, e.Server, e.Code)
	}
}

// takeRedirect returns the login that the redirect belongs to, with its code unless the issuer has refused.
func (ls *Logins) takeRedirect(ctx context.Context, query url.Values) (*entry, error) {
	number, id, ok := parseState(query.Get("state"))
	if !ok {
		return nil, ErrEnded
	}
	s := &ls.shards[number]
	// Anyone can send this request, so the store's lock is taken only for a real login.
	r, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	if !r.withID(id).isOpen() {
		return nil, ErrEnded
	}

	got := redirect{Code: query.Get("code"), Issuer: query.Get("iss")}
	if got.Code == "" {
		got.Error = cmp.Or(query.Get("error"), "no_code")
	}
	var e *entry
	err = s.update(ctx, func(r *record) error {
		e = r.withID(id)
		switch {
		case !e.isOpen() || e.Confirmed:
			return ErrEnded
		case !e.hasRedirect():
			e.Redirect = got
			if got.Code != "" {
				e.Code = newCode()
			}
		case !isSameSecret(e.Redirect.Code, got.Code):
			// This is no reload but a second visit, and whoever forwarded the link knows
			// its state. They must not see the code of the first visitor's account.
			r.remove(e)
			return ErrEnded
		}
		return nil
	})
	return e, err
}
