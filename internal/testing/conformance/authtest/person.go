package authtest

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Visit opens page as a browser would, following its redirects.
func Visit(ctx context.Context, page string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, page, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the page answered %s", resp.Status)
	}
	return nil
}

// Person returns a handler whose person visits the login page at once.
func Person() commands.OAuthGrant {
	return commands.OAuthGrant{Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
		// A login that was refused ends on an error page, after its redirect.
		if err := Visit(ctx, login.URL); err != nil && len(login.Redirected) == 0 {
			return nil, err
		}
		select {
		case query := <-login.Redirected:
			return query, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
}
