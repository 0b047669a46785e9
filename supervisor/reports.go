package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// knowledge is what has been learnt of a server. It outlasts connections.
type knowledge struct {
	live      bool // from the server as it is now configured, and not from the cache
	fetchedBy identity
	// ownerUnknown marks a listing from version 1 of the cache, which did not name its login.
	ownerUnknown bool
	greeting     mcp.InitializeResult
	transport    config.Transport
	listing      client.Listing
	catalogue    *client.Catalogue
	legacy       bool      // skip the probe for the modern era
	probed       time.Time // when the era was last found out

	stderr *stderrTail
	exit   *commands.Exit
}

// learn returns what is known after a listing. The catalogue is left to the
// actor, since the entry's filter and prefix can change while a link runs.
func (k knowledge) learn(session *client.Session, listing client.Listing, by identity) knowledge {
	greeting := session.Greeting()
	k.listing, k.fetchedBy, k.ownerUnknown = listing, by, false
	if !k.legacy {
		k.probed = time.Now()
	}
	k.live, k.greeting, k.transport = true, greeting, session.Transport()
	k.legacy = !wire.IsModern(greeting.ProtocolVersion)
	return k
}

// adopt takes over what a link has learnt. It keeps the catalogue if nothing in
// it changed, so that a restart rebuilds nothing.
func (a *actor) adopt(known knowledge) {
	old := a.known
	a.known = known
	a.known.stderr, a.known.exit = old.stderr, old.exit
	same := known.greeting.ProtocolVersion == old.greeting.ProtocolVersion && known.transport == old.transport && known.listing.Equal(old.listing)
	if same && old.catalogue != nil {
		a.known.listing, a.known.catalogue = old.listing, old.catalogue
	} else {
		a.buildCatalogue()
	}
}

// buildCatalogue applies the present entry's filter and prefix to the known listing.
func (a *actor) buildCatalogue() {
	server := a.server
	server.Transport = cmp.Or(a.known.transport, server.Transport)
	a.known.catalogue = client.NewCatalogue(server, a.known.greeting.ProtocolVersion, a.known.listing)
}

func (a *actor) connected(l *link, session *client.Session, known knowledge) {
	a.predecessor.Store(nil)
	a.session = session
	session.Configure(a.server) // the entry may have changed during the attempt
	a.adopt(known)
	a.known.stderr, a.known.exit = l.stderr, nil
	for _, warning := range a.known.catalogue.Warnings {
		a.log.Warn(a.masker.Hide(warning))
	}
	if a.onlyToList && len(a.waiting) == 0 {
		a.onlyToList = false
		a.step(input{kind: onListed}, untilDone)
		return
	}
	a.step(input{kind: onConnected}, 0)
	a.resubscribe(l.ctx, session)
}

// listedFromCache ends an attempt that was only to list, and found a fresh listing.
func (a *actor) listedFromCache() {
	a.onlyToList = false
	if len(a.waiting) > 0 || !a.lazy() {
		a.step(input{kind: onStart}, untilDone)
		return
	}
	a.step(input{kind: onListed}, untilDone)
}

func (a *actor) relisted(known knowledge) {
	a.adopt(known)
	a.publish(a.life.state)
}

func (a *actor) failed(l *link, err error) {
	a.known.stderr = l.stderr
	if refusesCredentials(err) && l.holdsAnothersListing() {
		a.forgetListing()
	}
	// An era is forgotten on a failure. But some servers stop answering once they
	// have seen the probe, so after a silent attempt the next goes without it.
	a.known.legacy = errors.Is(err, errStartTimeout) && !a.known.legacy
	a.ended(onFailed, err)
}

func (a *actor) lost(err error) { a.ended(onLost, err) }

func (a *actor) ended(kind inputKind, err error) {
	a.link, a.session, a.known.exit = nil, nil, nil
	if exit, ok := errors.AsType[*transport.ExitError](err); ok {
		a.known.exit = &exit.Exit
	}
	a.step(input{kind: kind, err: a.masker.Error(err)}, untilDone)
}

// notified passes on a notification. It runs on the goroutine that reads the server.
func (a *actor) notified(method string, params json.RawMessage) {
	event := commands.Event{Server: a.name}
	switch method {
	case "notifications/resources/list_changed":
		event.Kind = commands.ResourcesChanged
	case "notifications/resources/updated":
		var updated struct {
			URI string `json:"uri"`
		}
		if json.Unmarshal(params, &updated) != nil {
			return
		}
		event.Kind, event.URI = commands.ResourceUpdated, updated.URI
	default:
		event.Kind, event.Method, event.Params = commands.Notification, method, params
	}
	a.rt.board.announce(event)
}

// status leaves out what the board adds: stderr, the tool count and clashes.
func (a *actor) status() commands.Status {
	s := commands.Status{
		Server: a.name, Transport: a.server.Transport, Required: a.rt.requires(a.server), State: a.life.state, Since: a.life.since,
		Exit: a.known.exit, Protocol: a.known.greeting.ProtocolVersion,
		Warnings: slices.Clone(a.server.Warnings), Restarts: a.life.restarts, NextAttempt: a.life.next,
	}
	if !errors.Is(a.life.cause, commands.ErrClosed) {
		s.Cause = a.life.cause
	}
	if a.heldUp() {
		s.Warnings = append(s.Warnings, heldUpNotice)
	}
	if a.known.live {
		s.Transport = a.known.transport
	}
	if a.session != nil {
		s.PID = a.session.PID()
	}
	if g := a.known.greeting; g.Capabilities != nil && g.ServerInfo != nil {
		s.Info, s.Capabilities = *g.ServerInfo, *g.Capabilities
	}
	if a.known.catalogue != nil {
		for _, warning := range a.known.catalogue.Warnings {
			s.Warnings = append(s.Warnings, a.masker.Hide(warning))
		}
	}
	return s
}

// publish logs a change of state and puts the server's news on the board.
func (a *actor) publish(from commands.State) {
	n := news{status: a.status(), prefix: a.server.Prefix, stderr: a.known.stderr}
	if a.link != nil && a.life.cause == nil {
		n.stderr = a.link.stderr // a slow start may be saying why; a failure's lines stay until success
	}
	if !a.server.Disabled {
		n.catalogue, n.instructions = a.known.catalogue, a.known.greeting.Instructions
	}
	a.rt.board.update(a.entry, n)

	level := zap.InfoLevel
	if from == n.status.State {
		level = zap.DebugLevel
	} else if n.status.Cause != nil && !a.retired {
		level = zap.WarnLevel
	}
	if entry := a.log.Check(level, "server "+string(n.status.State)); entry != nil {
		fields := []zap.Field{zap.Error(n.status.Cause), zap.Int("restarts", n.status.Restarts)}
		if n.status.PID != 0 {
			fields = append(fields, zap.Int("pid", n.status.PID))
		}
		if lines := n.stderr.lines(); level == zap.WarnLevel && len(lines) > 0 {
			fields = append(fields, zap.Strings("stderr", lines))
		}
		entry.Write(fields...)
	}
}
