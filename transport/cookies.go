package transport

import (
	"net/http"
	"net/http/cookiejar"
	"sync/atomic"
)

// cookies holds the cookies of one connection. Load balancers use them to keep
// a session on the replica that has it.
type cookies struct {
	// hostJar is the jar of the host's own http.Client. If there is one, it is used.
	hostJar http.CookieJar
	// own is made at the first cookie, since most servers set none.
	own atomic.Pointer[cookiejar.Jar]
}

// add puts the cookies that fit in req, in a copy of its header.
func (c *cookies) add(req *http.Request) {
	jar := c.hostJar
	if own := c.own.Load(); own != nil {
		jar = own
	}
	if jar == nil {
		return
	}
	req.Header = req.Header.Clone()
	for _, cookie := range jar.Cookies(req.URL) {
		req.AddCookie(cookie)
	}
}

// keep takes the cookies of a response to hr.
func (c *cookies) keep(hr *httpRequest, creds credentials, resp *http.Response) {
	switch {
	case resp.Header["Set-Cookie"] == nil:
	case c.hostJar != nil:
		c.hostJar.SetCookies(hr.url, resp.Cookies())
	case creds.fromHook && hr.caller != nil:
		// The cookie may stand for this caller's login, and must not go with the next caller's request.
	default:
		fresh, _ := cookiejar.New(nil) // it cannot fail, and one origin needs no list of public suffixes
		c.own.CompareAndSwap(nil, fresh)
		c.own.Load().SetCookies(hr.url, resp.Cookies())
	}
}
