package transport

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// longestWait bounds the waits that a server asks for. A mistaken date must not switch it off for good.
const longestWait = time.Hour

// StatusError is an HTTP response that is no success.
type StatusError struct {
	Code int
	// RetryAfter is how long the server asked to be left alone, or 0.
	RetryAfter time.Duration
	// Refusal is the JSON-RPC error in the response's body, or nil.
	Refusal *wire.Error

	// reply is the message in the body, if that has the request's own id.
	reply *Message
	// cut says that the body could not be read to its end, and so may have held the reply.
	cut bool
}

// Error gives the status, and the server's own words if there are any.
func (e *StatusError) Error() string {
	s := fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	if e.RetryAfter > 0 {
		s += fmt.Sprintf(", retry after %v", e.RetryAfter.Round(time.Second))
	}
	if e.Refusal != nil {
		s += ": " + text.Line(text.Cut(e.Refusal.Message, 2048))
	}
	return s
}

// Is makes a 429 match commands.ErrBusy, and a 413 commands.ErrTooLarge.
func (e *StatusError) Is(target error) bool {
	return (target == commands.ErrBusy && e.Code == http.StatusTooManyRequests) ||
		(target == commands.ErrTooLarge && e.Code == http.StatusRequestEntityTooLarge)
}

// readStatus reads and closes a response to hr that is no success.
func (e *endpoint) readStatus(hr *httpRequest, resp *http.Response) *StatusError {
	status := &StatusError{Code: resp.StatusCode, RetryAfter: retryAfter(resp)}
	body, err := e.readBody(hr, resp)
	status.cut = err != nil
	wire.Find(body, func(m Message) {
		if hr.isReply(&m) {
			status.reply, status.Refusal = &m, m.Error
		} else if status.Refusal == nil {
			status.Refusal = m.Error
		}
	}, func([]byte) {})
	return status
}

// provesNotRun reports whether a response is one of the few that only come in
// place of a tool's run. Any other can follow it: a firewall that reads results
// answers 403, a framework turns a tool's exception into 404 or 422, and a proxy
// refuses a large result with 413.
func provesNotRun(resp *http.Response, status *StatusError) bool {
	if status.reply != nil || status.cut {
		return false
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return wantsToken(resp)
}

// wantsToken reports whether a response asks for a token, or for one with more scopes.
func wantsToken(resp *http.Response) bool {
	lacksScope := func(challenge string) bool { return strings.Contains(challenge, "insufficient_scope") }
	return resp.StatusCode == http.StatusUnauthorized ||
		(resp.StatusCode == http.StatusForbidden && slices.ContainsFunc(resp.Header.Values("WWW-Authenticate"), lacksScope))
}

// mayMeanNoSession reports whether a status can be a server's way to say that it
// does not know our session. The protocol says 404, but many servers say 400.
func (e *StatusError) mayMeanNoSession() bool {
	unknownMethod := e.Refusal != nil && e.Refusal.Code == wire.CodeMethodNotFound
	return (e.Code == http.StatusBadRequest || e.Code == http.StatusNotFound) && !unknownMethod
}

// mayMeanWrongTransport reports whether a status, given to a connection's first
// request, can come from a server of the other HTTP transport.
func (e *StatusError) mayMeanWrongTransport() bool {
	return e.Code == http.StatusBadRequest || e.Code == http.StatusNotFound || e.Code == http.StatusMethodNotAllowed
}

// sameRefusal reports whether two responses say the same thing.
func (e *StatusError) sameRefusal(other *StatusError) bool {
	if e.Code != other.Code || e.cut || other.cut || (e.reply == nil) != (other.reply == nil) {
		return false
	}
	if e.Refusal == nil || other.Refusal == nil {
		return e.Refusal == other.Refusal && e.reply == nil
	}
	return e.Refusal.Code == other.Refusal.Code && e.Refusal.Message == other.Refusal.Message
}

func retryAfter(resp *http.Response) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	var wait time.Duration
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(value); err == nil {
		wait = time.Until(at)
	} else {
		return 0
	}
	return min(max(wait, time.Millisecond), longestWait)
}
