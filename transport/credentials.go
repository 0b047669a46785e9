package transport

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/version"
)

// credentials says where a request's credentials came from.
type credentials struct {
	// fromHook says that the host's hook added headers, which may be one caller's own login.
	fromHook bool
	// guest says that the request lacks a login only because it is a guest's.
	guest bool
	// authorizer is nil then, and if the request has an Authorization header of the host's.
	authorizer Authorizer
	token      string
}

// entryHeaders returns the headers that go with every request to an entry.
func entryHeaders(s config.Server, u *url.URL) http.Header {
	header := http.Header{"User-Agent": {version.UserAgent()}}
	if u.User != nil {
		password, _ := u.User.Password()
		login := u.User.Username() + ":" + password
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	return header
}

// addHeaders adds the hook's headers and the entry's to hr. The protocol's own win, and then the hook's.
func (e *endpoint) addHeaders(hr *httpRequest) (credentials, error) {
	var fromHook http.Header
	if e.opts.Headers != nil {
		var err error
		fromHook, err = guard.Call(hr, e.opts.Logger, "the header hook", func() (http.Header, error) { return e.opts.Headers(hr) })
		if err != nil {
			return credentials{}, fmt.Errorf("getting headers: %w", err)
		}
	}
	addMissing(hr.header, fromHook)
	addMissing(hr.header, e.headers)

	creds := credentials{fromHook: len(fromHook) > 0}
	switch {
	case hr.header.Get("Authorization") != "":
	case hr.guest() != nil:
		creds.guest = true
	default:
		creds.authorizer = e.opts.Authorizer
	}
	return creds, nil
}

func addMissing(header, more http.Header) {
	for name, values := range more {
		name = http.CanonicalHeaderKey(name)
		if header[name] == nil {
			header[name] = values[:len(values):len(values)] // a RoundTripper that adds a value must not write to ours
		}
	}
}

func (e *endpoint) addToken(hr *httpRequest, creds *credentials) (err error) {
	if creds.authorizer == nil {
		return nil
	}
	creds.token, err = creds.authorizer.Token(hr)
	if creds.token != "" {
		hr.header.Set("Authorization", "Bearer "+creds.token)
	}
	return e.staleIfLoginNeeded(err)
}

// renewToken answers a response that wants a better token, and returns nil if one is ready.
func (e *endpoint) renewToken(hr *httpRequest, creds credentials, resp *http.Response, status *StatusError, retries int) error {
	// A lacking scope, or a refusal of the optional stream, leaves other requests allowed.
	refusesAll := status.Code == http.StatusUnauthorized && hr.method == http.MethodPost
	if creds.authorizer == nil {
		refusal := &StatusError{Code: status.Code, Refusal: status.Refusal}
		if creds.guest || (creds.fromHook && status.Code == http.StatusUnauthorized) {
			return fmt.Errorf("%w: %w", commands.ErrNeedsAuth, refusal)
		}
		if refusesAll {
			e.stale(refusal) // a new connection reads the entry's credentials again
		}
		return refusal
	}

	err := creds.authorizer.Rejected(hr, creds.token, resp)
	if err == nil && retries >= maxRetries {
		err = fmt.Errorf("%w: each new token was refused", commands.ErrNeedsAuth)
	}
	callersOwn := creds.fromHook && creds.token == ""
	if refusesAll && !callersOwn {
		return e.staleIfLoginNeeded(err)
	}
	return err
}
