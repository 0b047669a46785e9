package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/login"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// loginStatePrefix begins the requestState of a login's question to a modern client.
const loginStatePrefix = "mcpvisor-login1."

// loginStep is what a login's question asks for.
type loginStep string

const (
	stepVisit loginStep = "visit"
	stepCode  loginStep = "code"
)

const codeForm = `{"type":"object","properties":{"code":{"type":"string","title":"Code"}},"required":["code"]}`

// loginDialogue takes one request as far through a login as its client can go. It
// keeps nothing between requests, so any replica can take the next one.
type loginDialogue struct {
	logins *logins
	r      *request
	server hostedServer
	// isLoginTool is false if the request calls another tool, which does not run.
	isLoginTool bool
	arguments   json.RawMessage // of the login tool
}

// loginTurn is what the gateway says next: a question if it has a step, and else the words of its result.
type loginTurn struct {
	step     loginStep
	question json.RawMessage
	words    string
	failed   bool
}

// run returns the request's result. If that reports a failed step of the login, the error is [registry.ErrFailed].
func (d *loginDialogue) run(ctx context.Context, relay *relay) (serverResult, error) {
	ctx, cancel := context.WithTimeout(ctx, login.Life)
	defer cancel()
	turn, err := d.open(ctx)
	for err == nil && turn.step != "" {
		if d.r.Modern {
			return d.inputRequired(turn), nil
		}
		// A client that fails to answer is treated like one that cannot be asked.
		answer, _ := relay.askLegacy(ctx, d.r, wire.Elicit, turn.question)
		turn, err = d.afterAnswer(ctx, turn.step, answer)
	}
	if err != nil {
		return serverResult{}, err
	}
	if turn.failed {
		return d.result(turn), registry.ErrFailed
	}
	return d.result(turn), nil
}

func (d *loginDialogue) open(ctx context.Context) (loginTurn, error) {
	if _, step, isAnswer := d.r.loginRound(); isAnswer {
		return d.afterAnswer(ctx, step, d.r.answer())
	}
	if d.isLoginTool && !d.server.wantsLogin() {
		return d.loggedIn(), nil
	}
	if code := jsonx.Field(d.arguments, "code"); !jsonx.IsNull(code) && string(code) != `""` {
		return d.takeCode(ctx, code)
	}
	return d.giveURL(ctx, true)
}

func (d *loginDialogue) afterAnswer(ctx context.Context, step loginStep, raw json.RawMessage) (loginTurn, error) {
	answer := jsonx.Lenient[commands.Answer](raw)
	switch {
	case ctx.Err() != nil:
		return loginTurn{}, ctx.Err()
	case answer.Action == commands.Declined:
		return d.fail("The user declined to log in to %s.", d.server.Server), nil
	case answer.Action != commands.Accepted:
		return d.giveURL(ctx, false)
	case step == stepCode:
		return d.takeCode(ctx, jsonx.Field(answer.Content, "code"))
	}
	form := serve.Encode(wire.Question{
		Mode:    "form",
		Message: fmt.Sprintf("Enter the code that you were shown after logging in to %s.", d.server.Server),
		Schema:  json.RawMessage(codeForm),
	})
	if d.r.Capabilities.CanAnswer(wire.Elicit, form) {
		return loginTurn{step: stepCode, question: form}, nil
	}
	return loginTurn{words: fmt.Sprintf("The user is logging in to %s. %s", d.server.Server, d.howToFinish())}, nil
}

// giveURL puts the URL in a question if it may and the client takes one, and else in the result.
func (d *loginDialogue) giveURL(ctx context.Context, mayAsk bool) (loginTurn, error) {
	server := d.server.Server
	page, err := d.logins.begin(ctx, d.r, d.server)
	switch {
	case errors.Is(err, login.ErrTooMany):
		return d.fail("The user must log in to %s, but too many logins are open. Finish one, or try again in ten minutes.", server), nil
	case errors.Is(err, login.ErrEnded):
		return d.fail("The user must log in to %s, but the login could not be started. The gateway's log says why.", server), nil
	case err != nil:
		return loginTurn{}, err
	case page == "":
		return d.loggedIn(), nil
	}
	visit := serve.Encode(wire.Question{
		Mode:    "url",
		Message: fmt.Sprintf("Log in to %s. You will then be shown a short code to enter here.", server),
		URL:     page,
	})
	if mayAsk && d.r.Capabilities.CanAnswer(wire.Elicit, visit) {
		return loginTurn{step: stepVisit, question: visit}, nil
	}
	return loginTurn{words: fmt.Sprintf("The user must log in to %s. Show them this link:\n\n%s\n\n%s", server, page, d.howToFinish())}, nil
}

func (d *loginDialogue) takeCode(ctx context.Context, raw json.RawMessage) (loginTurn, error) {
	tool := d.server.toolName()
	code, isText := jsonx.String(raw)
	if !isText {
		return d.fail("The code must be a string. %s", d.howToFinish()), nil
	}
	switch err := d.logins.confirm(ctx, d.r, d.server.Server, code); {
	case errors.Is(err, login.ErrNoCodeYet):
		return d.fail("The user has not finished logging in at the link. %s", d.howToFinish()), nil
	case errors.Is(err, login.ErrWrongCode):
		return d.fail("The code is wrong. Do not guess: ask the user for it again, and pass it to %s.", tool), nil
	case errors.Is(err, login.ErrLastWrongCode):
		return d.fail("The code was wrong too often, and the login has ended. Call %s with no code to get a new link.", tool), nil
	case errors.Is(err, login.ErrEnded):
		return d.fail("The login has failed or expired. Call %s with no code to get a new link.", tool), nil
	case err != nil:
		return loginTurn{}, err
	}
	return d.loggedIn(), nil
}

func (d *loginDialogue) howToFinish() string {
	return fmt.Sprintf(`After logging in they are shown a short code. Ask them for it, and pass it to %s as "code".`, d.server.toolName())
}

func (d *loginDialogue) loggedIn() loginTurn {
	if d.isLoginTool {
		return loginTurn{words: fmt.Sprintf("The user is logged in to %s, and its tools can be used.", d.server.Server)}
	}
	return loginTurn{words: fmt.Sprintf("The user has logged in to %s since, so make the call again.", d.server.Server)}
}

func (d *loginDialogue) fail(format string, args ...any) loginTurn {
	return loginTurn{words: fmt.Sprintf(format, args...), failed: true}
}

func (d *loginDialogue) result(turn loginTurn) serverResult {
	switch {
	case !d.isLoginTool:
		return serverResult{raw: registry.ErrorResult("The call did not run. " + turn.words).Raw}
	case turn.failed:
		return serverResult{raw: registry.ErrorResult(turn.words).Raw}
	}
	return serverResult{raw: registry.TextResult(turn.words).Raw}
}

// inputRequired asks a modern client. The state is no secret: it only names the step and the server.
func (d *loginDialogue) inputRequired(turn loginTurn) serverResult {
	state := loginStatePrefix + d.r.stateStem() + string(turn.step) + "." + d.server.Server
	return resultThatAsks(wire.InputRequest{Method: wire.Elicit, Params: turn.question}, state)
}

// loginRound returns the login's question that r answers, if it answers one.
func (r *request) loginRound() (server string, step loginStep, isAnswer bool) {
	state, isLogin := strings.CutPrefix(r.Params.RequestState, loginStatePrefix)
	if !r.Modern || !isLogin {
		return "", "", false
	}
	state, isAnswer = strings.CutPrefix(state, r.stateStem()) // else it is from a gateway behind this one
	name, server, _ := strings.Cut(state, ".")
	return server, loginStep(name), isAnswer
}
