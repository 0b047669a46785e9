package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// What servers are told of the client that a session stands for.

// maxDeclaration bounds a client's name and capabilities together.
const maxDeclaration = 1 << 20

// Declare implements [bridge.View].
func (v bridgeView) Declare(ctx context.Context, client bridge.Client) error {
	_, err := do(v.View, bridge.NewDeclare(v.own(ctx), client))
	return err
}

// declaration is what an instance is told of its client. It never changes. A nil one is the runtime's own.
type declaration struct {
	info, capabilities json.RawMessage
	// capabilitiesKey is the same for equal capabilities, in whatever order they are written.
	capabilitiesKey string
	// key covers the name too, since a server may list other tools for it.
	key string
}

func newDeclaration(info json.RawMessage, capabilities map[string]json.RawMessage) (*declaration, error) {
	encoded, err := jsonx.Marshal(capabilities)
	if err != nil {
		return nil, err
	}
	parsed, err := schema.Parse(encoded)
	if err != nil {
		return nil, err
	}
	d := &declaration{info: info, capabilities: parsed.Canonical}
	d.capabilitiesKey = fmt.Sprintf("%x", sha256.Sum256([]byte(parsed.Key())))
	d.key = fmt.Sprintf("%x", sha256.Sum256(append([]byte(d.capabilitiesKey), info...)))
	return d, nil
}

// listingKey is the same for instances that can be expected to list the same.
func (d *declaration) listingKey() string {
	if d == nil {
		return ""
	}
	return d.key
}

func (d *declaration) hasCapabilitiesOf(other *declaration) bool {
	if d == nil || other == nil {
		return d == other
	}
	return d == other || d.capabilitiesKey == other.capabilitiesKey
}

// sessionClient is a session's [bridge.Client], made ready for its servers.
type sessionClient struct {
	bridge.Client
	declaredAt time.Duration
	// withOwnRoots is nil unless the client's roots count. withRuntimeRoots is for the servers that do not get them.
	withOwnRoots, withRuntimeRoots *declaration
	// nameless is withRuntimeRoots for an instance that other users may come to share.
	nameless *declaration
}

func (rt *Runtime) readClient(given bridge.Client) (*sessionClient, error) {
	if len(given.Info)+len(given.Capabilities) > maxDeclaration {
		return nil, fmt.Errorf("%w: a client's name and capabilities may have %d bytes", commands.ErrTooLarge, maxDeclaration)
	}
	var capabilities map[string]json.RawMessage
	if jsonx.Unmarshal(given.Capabilities, &capabilities) != nil || capabilities == nil {
		return nil, errors.New("a client's capabilities must be one JSON object")
	}
	if len(given.Info) > 0 && (!jsonx.IsObject(given.Info) || !jsonx.Valid(given.Info)) {
		return nil, errors.New("a client's info must be one JSON object")
	}
	if slices.Contains(given.Roots, nil) {
		return nil, errors.New("a client's root must not be nil")
	}

	c := &sessionClient{Client: given, declaredAt: rt.board.now()}
	var err error
	if jsonx.IsObject(capabilities["roots"]) && len(rt.currentRoots.Load().list()) == 0 {
		c.withOwnRoots, err = newDeclaration(given.Info, capabilities)
		if err != nil {
			return nil, err
		}
	}
	delete(capabilities, "roots")
	if rt.roots != nil {
		capabilities["roots"] = json.RawMessage(`{"listChanged":true}`)
	}
	c.withRuntimeRoots, err = newDeclaration(given.Info, capabilities)
	if err != nil {
		return nil, err
	}
	c.nameless, err = newDeclaration(nil, capabilities)
	return c, err
}

func (m *manager) declare(c *bridge.Declare) error {
	owner := commands.OwnerOf(c.Context())
	if owner == (commands.Owner{}) {
		return errors.New("only a session can stand for a client, and not the runtime itself")
	}
	client, err := m.rt.readClient(c.Client)
	if err != nil {
		return err
	}
	m.change(func(b *board) {
		s := b.openSession(owner)
		m.planSweep(s)
		s.client = client
		if client.withOwnRoots != nil {
			m.takeClientRoots(s, client.Roots)
		}
		m.refit(s)
	})
	c.Resolve(struct{}{}, nil)
	return nil
}

// refit follows a change of what fits a session.
func (m *manager) refit(s *session) {
	for _, bd := range s.bindings {
		if bd.row != nil && !bd.row.fits(s) {
			m.moveOn(bd, commands.EndedBySession)
		}
	}
	m.board.version.Add(1)
	if s.watch != nil {
		for _, e := range m.board.entries {
			s.watch.show(e.name, e.shownTo(s))
		}
	}
}

// declarationAt returns what an instance of e is told if it is started for s. The caller holds the lock.
func (s *session) declarationAt(e *entry) *declaration {
	switch {
	case s.client == nil || e.sharing.shared:
		return nil
	case s.client.withOwnRoots != nil && s.rootsAt(e) != nil:
		return s.client.withOwnRoots
	case s.user.id != "" && s.getsCommonProcess(e):
		return s.client.nameless
	}
	return s.client.withRuntimeRoots
}

// isDeclaredFor reports whether a row's server has been told what a session needs it to know. The caller holds the lock.
func (r *row) isDeclaredFor(s *session) bool {
	wanted := s.declarationAt(r.entry)
	if r.declaration.Load().hasCapabilitiesOf(wanted) || r.writer.Load() == s {
		return true
	}
	// Only a legacy server that keeps a session remembers its client. The others are told with each call.
	return wanted != nil && (r.noSessionID || r.offer.isModern())
}

func (o offer) isModern() bool {
	return o.listing != nil && wire.IsModern(o.listing.handshake.ProtocolVersion)
}

// clientOf returns the client of the only session that uses a row, or nil.
func (b *board) clientOf(r *row) *sessionClient {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(r.bindings) != 1 {
		return nil
	}
	for bd := range r.bindings {
		if r.usedOnlyBy(bd.session.user) {
			return bd.session.client
		}
	}
	return nil
}

// serveByClient returns what answers a server's request that belongs to no call, or nil to leave it to the runtime.
func (a *actorCore) serveByClient() func(context.Context, string, json.RawMessage) (json.RawMessage, error) {
	client := a.rt.board.clientOf(a.row)
	if client == nil || client.Serve == nil {
		return nil
	}
	return func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		a.load.awaitingPerson.Add(1)
		defer a.load.awaitingPerson.Add(-1)
		return client.Serve(ctx, a.name, method, params)
	}
}

// logToClient takes a log message that belongs to no call.
func (a *actorCore) logToClient(message commands.LogMessage) {
	if client := a.rt.board.clientOf(a.row); client != nil && client.OnLog != nil {
		client.OnLog(a.name, message)
	}
}
