package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// StatusError is an HTTP response that carried no reply.
type StatusError struct {
	Code int
	// RetryAfter is how long the server asked to be left alone, or 0.
	RetryAfter time.Duration
}

// Error gives the status.
func (e *StatusError) Error() string {
	s := fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	if e.RetryAfter > 0 {
		s += fmt.Sprintf(", retry after %v", e.RetryAfter.Round(time.Second))
	}
	return s
}

// Is makes a 429 match commands.ErrBusy, and a 413 commands.ErrTooLarge.
func (e *StatusError) Is(target error) bool {
	return (target == commands.ErrBusy && e.Code == http.StatusTooManyRequests) ||
		(target == commands.ErrTooLarge && e.Code == http.StatusRequestEntityTooLarge)
}

// turnedAway reports whether a status says that the request was not acted on.
// A gateway's 5xx, or a 408, can follow work that was done.
func turnedAway(code int) bool {
	return code == http.StatusTemporaryRedirect || code == http.StatusPermanentRedirect || code == http.StatusMovedPermanently ||
		(code >= 400 && code <= http.StatusUnavailableForLegalReasons && code != http.StatusRequestTimeout)
}

func unreachable(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

func retryAfter(resp *http.Response) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	// A mistaken date must not switch a server off for good.
	const longest = time.Hour
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(max(time.Duration(seconds)*time.Second, time.Millisecond), longest)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), time.Millisecond), longest)
	}
	return 0
}

// discard reads a short body to its end, so that its connection is used again.
func discard(resp *http.Response) {
	if resp.ContentLength > 0 && resp.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	resp.Body.Close()
}
