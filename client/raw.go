package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Request sends any method, such as one of an extension, and returns its result.
// params is a JSON object or empty, and opts may be nil. Like a tool call, the
// request runs at most once, has the call timeout, and may cause progress and
// questions. If the session declares extensions, a result may have any resultType.
//
// It refuses, as not sent, notifications, the methods that the session itself
// manages, and tools/call.
func (s *Session) Request(ctx context.Context, method string, params json.RawMessage, opts *commands.CallOptions) (json.RawMessage, error) {
	c := &Call{Context: ctx, Method: method, Options: cmp.Or(opts, new(commands.CallOptions))}
	c.anyResultType = len(s.core.opts.Extensions) > 0
	err := checkRawMethod(method)
	if err == nil {
		err = c.setRawParams(params, s.core.server().Limits.MessageBytes)
	}
	if err != nil {
		return nil, callerr.NotSent(err)
	}
	return s.Do(c)
}

func checkRawMethod(method string) error {
	var why string
	switch {
	case method == "" || strings.ContainsFunc(method, unicode.IsControl):
		why = "it is not the name of a method"
	case method == wire.Initialize || method == wire.Discover:
		why = "the handshake is the session's"
	case method == wire.Listen || method == wire.Subscribe || method == wire.Unsubscribe:
		why = "subscriptions are the session's, and have their own commands"
	case method == wire.CallTool:
		why = "it would get round the tool filter and the policy, so call the tool by its name"
	case strings.HasPrefix(method, wire.NotificationPrefix):
		why = "a notification is not a request"
	default:
		return nil
	}
	return fmt.Errorf("%q cannot be sent as a raw request: %s", text.Cut(method, 128), why)
}

// setRawParams sorts the members of a caller's params into those that go out as
// they are, and those that the session adds to or replaces.
func (c *Call) setRawParams(params json.RawMessage, limit int) error {
	if jsonx.IsNull(params) {
		return nil
	}
	if len(params) > limit {
		return fmt.Errorf("%w: the params are over the limit of %d bytes", commands.ErrTooLarge, limit)
	}
	given, err := jsonx.Members(params)
	if err != nil || !jsonx.Valid(params) {
		return fmt.Errorf("%w: the params must be one JSON object", commands.ErrInvalidArguments)
	}
	for _, m := range given {
		encoded := append(jsonx.Quote(m.Key), ':')
		encoded = append(encoded, m.Value...)
		switch m.Key {
		case "_meta":
			c.paramsMeta = m.Value
		case "inputResponses", "requestState":
			c.firstInput = appendMembers(c.firstInput, encoded)
		default:
			c.Params = appendMembers(c.Params, encoded)
		}
		if m.Key == wire.SubjectKey(c.Method) {
			c.name, _ = jsonx.String(m.Value)
		}
	}
	return nil
}
