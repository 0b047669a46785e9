package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Call is a request to the server, through all its rounds of input. A Call is
// used once.
type Call struct {
	Context context.Context
	Method  string
	// Params is the members of the params object, without braces.
	Params []byte
	// Tool and Arguments make it a tool call, in place of Method and Params.
	Tool      *Tool
	Arguments json.RawMessage
	// Options is nil for a request that causes no questions or progress.
	Options *commands.CallOptions
	// Done gets the outcome, once, on any goroutine. It must not block. An error
	// matches one of commands.ErrNotSent, commands.ErrOutcomeUnknown and
	// *commands.ServerError; if it matches both ErrNotSent and ErrUnavailable, the
	// session is lost and the call belongs on the next one.
	Done func(result json.RawMessage, err error)
	// TakesTask lets the server run a tool call that has Options as a task. If it does,
	// Started is set before Done gets the result that says so. See [FollowTask].
	TakesTask bool
	Started   *StartedTask

	allowsTask bool   // the request tells the server so
	awaitsTask bool   // it is tasks/result
	session    string // the HTTP session to borrow, if any

	handshake *handshakeParams // set for a request of the handshake, in place of Params
	name      string           // of the prompt or resource that the request is about
	// acknowledged makes it a subscription, which has no time limit, and gets the server's acknowledgement.
	acknowledged chan<- json.RawMessage
	header       http.Header
	meta         []byte // members of _meta, without braces

	// For a raw request or a completion: the _meta in its params, and the members there that answer an earlier round.
	paramsMeta    json.RawMessage
	firstInput    []byte
	anyResultType bool

	// visited has the URL questions that were accepted. Only the goroutine between two rounds uses it.
	visited map[string]bool

	callState
}

// callState is how far a call has come. The lock of pendingCalls guards it.
type callState struct {
	first         transport.Request
	request       *transport.Request // the latest round's
	rounds        int
	started       time.Duration
	sent          time.Duration // the latest round
	lastProgress  time.Duration
	openQuestions int
	// stopGathering is set between two rounds, while input is gathered.
	stopGathering context.CancelFunc
	// caused are the server's open requests that this call may have caused.
	caused    []*serverRequest
	unwatch   func() bool // stops watching Context
	callbacks *callbackQueue
	finished  bool
}

func (c *Call) isSubscription() bool { return c.acknowledged != nil }

// isStanding reports whether a call has no time limit and is not waited for: it
// is a subscription, or lasts as long as a task does.
func (c *Call) isStanding() bool { return c.isSubscription() || c.awaitsTask || c.Started != nil }

func (c *Call) isBetweenRounds() bool { return c.stopGathering != nil }

// prepare checks a call, and completes what all its rounds share.
func (c *Call) prepare(session *core) error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	if c.Options != nil || c.Method == wire.Complete {
		if err := c.prepareMeta(session); err != nil {
			return err
		}
	}
	if c.Tool == nil {
		return nil
	}
	c.Method, c.Params, c.name = wire.CallTool, c.Tool.params, c.Tool.OriginalName
	if limit := session.server().Limits.MessageBytes; len(c.Arguments) > limit {
		return fmt.Errorf("%w: the arguments are over the limit of %d bytes", commands.ErrTooLarge, limit)
	}
	if jsonx.IsNull(c.Arguments) {
		c.Arguments = json.RawMessage("{}")
	} else if !jsonx.IsObject(c.Arguments) || !jsonx.Valid(c.Arguments) {
		return fmt.Errorf("%w: they must be one JSON object", commands.ErrInvalidArguments)
	}
	c.header = c.Tool.mirrored.Headers(c.Arguments)
	if c.TakesTask && c.Options != nil {
		return c.offerTask(session.protocol(), c.limits(session.server()).Total)
	}
	return nil
}

func (c *Call) prepareMeta(session *core) (err error) {
	if fromContext := session.opts.Meta; fromContext != nil {
		err = guard.Run(session.log, "the _meta hook", func() { c.meta = fromContext(c.Context) })
	}
	var callersMeta json.RawMessage
	if c.Options != nil {
		callersMeta = c.Options.Meta
	}
	if err != nil || (callersMeta == nil && c.paramsMeta == nil) {
		return err
	}
	fromHook := slices.Concat([]byte("{"), c.meta, []byte("}"))
	c.meta, err = mergeMeta(fromHook, c.paramsMeta, callersMeta)
	return err
}

// relay returns nil unless the call is made for the gateway's client.
func (c *Call) relay() *bridge.Relay {
	if c.Options == nil {
		return nil
	}
	return bridge.Options(c.Options).Relay
}
