package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	// discoverWait is how long server/discover goes alone. Silence can be a legacy
	// server that ignores it or any server that is slow to start, so after this
	// initialize is sent as well, and a late answer to server/discover still counts.
	discoverWait = 2 * time.Second
	// lateDiscoverWait is how far that answer may trail the one to initialize.
	lateDiscoverWait = 250 * time.Millisecond
	// discoverTries is how often server/discover is sent to a proxy that answers 5xx.
	discoverTries = 3
)

// handshake agrees on a protocol version with a server. It first asks
// server/discover, which only a modern server answers, and else sends initialize.
type handshake struct {
	session *Session
	client  clientDescription
	// discovery is the latest server/discover request, or nil.
	discovery *discovery
}

// discovery is a server/discover request and, once done is closed, its outcome.
type discovery struct {
	done   chan struct{}
	result json.RawMessage
	err    error
}

// run returns what the server says of itself. It begins with the version in
// offer, which is the newest if that is empty.
func (h *handshake) run(ctx context.Context, offer string) (mcp.InitializeResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // withdraws a server/discover that was never answered
	info, err := h.negotiate(ctx, offer)
	if err != nil {
		return info, h.explain(ctx, err)
	}
	return info, nil
}

func (h *handshake) negotiate(ctx context.Context, offer string) (mcp.InitializeResult, error) {
	if offer != "" && !wire.IsModern(offer) {
		return h.initialize(ctx, offer)
	}
	if answered := h.discover(ctx); answered {
		if info, modern := readDiscovery(h.discovery.result); modern {
			return info, nil
		}
		if endsHandshake(h.discovery.err) {
			return mcp.InitializeResult{}, h.discovery.err
		}
		return h.initialize(ctx, wire.LastLegacy)
	}

	info, err := h.initialize(ctx, wire.LastLegacy)
	wait := lateDiscoverWait
	if err != nil {
		wait = discoverWait
	}
	if h.discovery.await(wait) {
		if lateInfo, modern := readDiscovery(h.discovery.result); modern {
			return lateInfo, nil
		}
	}
	return info, err
}

// discover sends server/discover, and reports whether its outcome came in time.
//
// It repeats one that meets a proxy's error. Falling back after a passing error
// would downgrade a modern server, but one that lasts can be a legacy server's way to say no.
func (h *handshake) discover(ctx context.Context) (answered bool) {
	for try := 1; ; try++ {
		d := &discovery{done: make(chan struct{})}
		h.discovery = d
		h.session.Start(&Call{
			Context: ctx, Method: wire.Discover, handshake: h.client.discoverParams(),
			Done: func(result json.RawMessage, err error) {
				d.result, d.err = result, err
				close(d.done)
			},
		})
		if !d.await(discoverWait) {
			return false
		}
		status, ok := errors.AsType[*transport.StatusError](d.err)
		passing := ok && status.Code >= http.StatusInternalServerError && status.RetryAfter == 0
		again := passing || asksForModernVersion(d.err)
		if !again || try == discoverTries {
			return true
		}
		backoff.Sleep(ctx, 100*time.Millisecond)
	}
}

// asksForModernVersion reports whether err refuses a version and lists a modern
// one that we speak. The protocol then has the client try again, and not fall back.
func asksForModernVersion(err error) bool {
	refusal := refusalIn(err)
	if refusal == nil || refusal.Code != wire.CodeUnsupportedVersion {
		return false
	}
	supported := jsonx.Lenient[[]string](jsonx.Field(refusal.Data, "supported"))
	return wire.IsModern(wire.Newest(supported))
}

// refusalIn returns the JSON-RPC error that a server answered with, under any HTTP status, or nil.
func refusalIn(err error) *wire.Error {
	if own, ok := errors.AsType[*commands.ServerError](err); ok {
		return &wire.Error{Code: own.Code, Message: own.Message, Data: own.Data}
	}
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		return status.Refusal
	}
	return nil
}

func (d *discovery) await(limit time.Duration) (done bool) {
	select {
	case <-d.done:
		return true
	case <-time.After(limit):
		return false
	}
}

// endsHandshake tells a fault that initialize would meet too from a legacy server's "no" to server/discover.
func endsHandshake(err error) bool {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		return status.RetryAfter > 0 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusUnauthorized
	}
	return errors.Is(err, commands.ErrNeedsAuth) || errors.Is(err, commands.ErrUnavailable) || errors.Is(err, transport.ErrWrongTransport)
}

// initialize is the legacy handshake. A server should answer an offer that it
// does not like with its own version, but some refuse, and name theirs in the error.
func (h *handshake) initialize(ctx context.Context, offer string) (mcp.InitializeResult, error) {
	result, err := h.session.Do(&Call{Context: ctx, Method: wire.Initialize, handshake: h.client.initializeParams(offer)})
	if named := versionNamedIn(err, offer); named != "" {
		result, err = h.session.Do(&Call{Context: ctx, Method: wire.Initialize, handshake: h.client.initializeParams(named)})
	}
	if err != nil {
		return mcp.InitializeResult{}, err
	}
	info := readInitializeResult(result)
	if !wire.Accepts(info.ProtocolVersion) {
		return info, fmt.Errorf("the server speaks protocol version %q, and we speak %q", text.Cut(info.ProtocolVersion, 64), wire.Versions())
	}
	return info, nil
}

// versionNamedIn returns the newest legacy version, other than the refused one,
// that a server's error names in its data or its message. There may be none.
func versionNamedIn(err error, refused string) string {
	refusal := refusalIn(err)
	if refusal == nil {
		return ""
	}
	words := refusal.Message + string(refusal.Data)
	named := regexp.MustCompile(`\d{4}-\d\d-\d\d`).FindAllString(words, 100)
	named = slices.DeleteFunc(named, func(version string) bool { return version == refused || wire.IsModern(version) })
	return wire.Newest(named)
}

// explain returns the cause of a failed handshake, of which err may be only an effect.
func (h *handshake) explain(ctx context.Context, err error) error {
	lost := h.session.Err()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case lost == nil || errors.Is(err, transport.ErrWrongTransport):
		return err
	case h.discovery != nil && h.session.Transport() == config.Stdio:
		<-h.discovery.done
		if !errors.Is(h.discovery.err, commands.ErrNotSent) {
			return fmt.Errorf("%w: %w", errDiedOnDiscover, lost)
		}
	}
	return lost
}

// readDiscovery reads the result of server/discover, and reports whether it
// offers a modern version that we speak.
func readDiscovery(result json.RawMessage) (info mcp.InitializeResult, modern bool) {
	version := wire.Newest(jsonx.Lenient[[]string](jsonx.Field(result, "supportedVersions")))
	if !wire.IsModern(version) {
		return info, false
	}
	info = readInitializeResult(result)
	info.ProtocolVersion, info.Meta = version, nil
	_ = json.Unmarshal(jsonx.Field(jsonx.Field(result, "_meta"), wire.MetaServerInfo), info.ServerInfo) // it is optional
	return info, true
}

// readInitializeResult takes what it can from a result whose meaning is plain
// though its types are wrong: a capability given as true, a numeric server
// version, a missing protocol version.
func readInitializeResult(result json.RawMessage) mcp.InitializeResult {
	var info mcp.InitializeResult
	_ = json.Unmarshal(result, &info) // it keeps every member that has the right type
	if info.ProtocolVersion == "" {
		info.ProtocolVersion = wire.First
	}
	if info.ServerInfo == nil {
		info.ServerInfo = &mcp.Implementation{}
	}
	if info.Capabilities == nil {
		info.Capabilities = &mcp.ServerCapabilities{}
	}
	capabilities := jsonx.Field(result, "capabilities")
	if string(jsonx.Field(capabilities, "prompts")) == "false" {
		info.Capabilities.Prompts = nil
	}
	if string(jsonx.Field(capabilities, "resources")) == "false" {
		info.Capabilities.Resources = nil
	}
	return info
}
