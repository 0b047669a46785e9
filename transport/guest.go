package transport

import "context"

// Guest is a user who calls over another's HTTP connection. A guest's requests
// carry their own cookies and none of the connection's, and never its token. If
// the server wants a login, only that request fails. The zero Guest has no cookies.
type Guest struct{ cookies cookies }

type guestKey struct{}

// AsGuest returns a context for [Request.Caller] that makes a request a guest's.
func AsGuest(ctx context.Context, guest *Guest) context.Context {
	return context.WithValue(ctx, guestKey{}, guest)
}

// guest returns whose request hr is, or nil if it is the connection's own user's.
func (hr *httpRequest) guest() *Guest {
	if hr.caller == nil {
		return nil
	}
	guest, _ := hr.caller.Value(guestKey{}).(*Guest)
	return guest
}

func (e *endpoint) cookiesFor(hr *httpRequest) *cookies {
	if guest := hr.guest(); guest != nil {
		return &guest.cookies
	}
	return &e.cookies
}
