package login

import (
	"fmt"
	"html"
	"io"
	"net/http"
)

const pageHead = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Log in</title>
`

const codePage = `<h1>Finish your login to %s</h1>
<p>Your code is:</p>
<h2><code>%s</code></h2>
<p>Give this code only to your own assistant, in the conversation where you asked to log in.</p>
<p><strong>If someone else sent you the link or asks you for the code, close this page.
The code would give them your account.</strong></p>
`

func showCode(w http.ResponseWriter, server, code string) {
	writePage(w, http.StatusOK, fmt.Sprintf(codePage, html.EscapeString(server), html.EscapeString(code)))
}

func showProblem(w http.ResponseWriter, status int, words string) {
	writePage(w, status, "<h1>The login cannot go on</h1>\n<p>"+html.EscapeString(words)+"</p>\n")
}

// writePage lets the page load nothing, and keeps it and its address, which has
// the issuer's code, out of caches, frames and other sites' logs.
func writePage(w http.ResponseWriter, status int, body string) {
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, pageHead+body) // It fails only if the browser has gone.
}
