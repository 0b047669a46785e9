package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// ErrDeclined means that the question with the login URL was declined or cancelled.
var ErrDeclined = errors.New("the login was declined")

// Browser returns the handler for a program on the person's own machine. It
// prints the login URL to out, or to standard error if that is nil, opens it in
// the program that $BROWSER names or the system's browser if there is one, and
// takes the redirect on a loopback port.
func Browser(out io.Writer) commands.OAuthGrant {
	if out == nil {
		out = os.Stderr
	}
	return commands.OAuthGrant{Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
		_, _ = fmt.Fprintf(out, "To log in to %s, open this page in a browser:\n\n  %s\n\n", text.Line(login.Server), text.Line(login.URL))
		openPage(ctx, login.URL)
		select {
		case query := <-login.Redirected:
			return query, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
}

// openPage ignores failures, since the printed URL is the fallback.
func openPage(ctx context.Context, page string) {
	if program := os.Getenv("BROWSER"); program != "" && runtime.GOOS == "windows" {
		// The program may become the browser, which is not ours to wait for or end.
		if browser := exec.Command(program, page); !isScript(browser.Path) && browser.Start() == nil { //nolint:gosec // the user names it
			_ = browser.Process.Release()
			return
		}
	}
	if open := opener(ctx, page); open != nil {
		_ = open.Run()
	}
}

// isScript reports whether Windows would run a program through cmd.exe, which takes parts of a URL for commands.
func isScript(program string) bool { return !strings.EqualFold(filepath.Ext(program), ".exe") }

// opener returns a command that opens page and ends at once, or nil where there
// is no browser.
func opener(ctx context.Context, page string) *exec.Cmd {
	program := os.Getenv("BROWSER")
	switch {
	case runtime.GOOS == "windows":
		return exec.CommandContext(ctx, "rundll32", "url.dll,FileProtocolHandler", page)
	case runtime.GOOS == "darwin":
		program = cmp.Or(program, "open")
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		program = cmp.Or(program, "xdg-open")
	}
	if program == "" {
		return nil
	}
	// The program may become the browser, which is not ours to wait for or end.
	return exec.CommandContext(ctx, "/bin/sh", "-c", `"$0" "$1" &`, program, page)
}

// Elicit returns the handler for a chat UI on the person's own machine. The
// login URL arrives on the elicitation channel, as a question marked Login, and
// the redirect on a loopback port. The question is withdrawn when the login
// ends; declining it ends the login with [ErrDeclined].
func Elicit() commands.OAuthGrant { return commands.OAuthGrant{Fetch: elicit} }

func elicit(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
	expires, _ := ctx.Deadline()
	question := commands.NewElicitation(commands.Question{
		Expires: expires,
		Server:  login.Server,
		Message: fmt.Sprintf("Log in to %s.", login.Server),
		URL:     login.URL,
		Login:   true,
	})
	defer question.Cancel()
	login.Ask(question)
	answered := question.Done()
	for {
		select {
		case query := <-login.Redirected:
			return query, nil
		case <-answered:
			if question.Answer().Action != commands.Accepted && len(login.Redirected) == 0 {
				return nil, cmp.Or(ctx.Err(), ErrDeclined)
			}
			answered = nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
