package client

import (
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// probes are the requests by which the watchdog asks for a sign of life. Nobody
// waits for their replies: any message at all shows life. The session's lock guards them.
type probes struct {
	// ping is the lightest request that the server's era has. listing is
	// tools/list, which every server of use to us answers. Either can be nil.
	ping, listing *transport.Request
	pingAnswered  bool
	// ignoresPing is set once a ping went unanswered. Only a call sent before an
	// unanswered probe explains a server's silence. A ping that is never answered
	// would make every later long call look like a hang, so such a server is
	// probed with tools/list.
	ignoresPing bool
}

// firstProbe begins a round of probing. The caller holds s.mu, as for all that follows.
func (s *Session) firstProbe() {
	p := &s.probes
	for _, old := range []*transport.Request{p.ping, p.listing} {
		if old != nil {
			s.conn.Recall(old)
		}
	}
	if p.ping != nil && p.listing != nil && !p.pingAnswered {
		p.ignoresPing = true
	}
	p.ping, p.listing, p.pingAnswered = nil, nil, false
	switch {
	case p.ignoresPing:
		p.listing = s.sendProbe(wire.ListTools)
	case s.modern.Load():
		p.ping = s.sendProbe(wire.Discover)
	default:
		p.ping = s.sendProbe(wire.Ping)
	}
}

// secondProbe follows a ping that was ignored or refused.
func (s *Session) secondProbe() {
	if s.probes.listing == nil {
		s.probes.listing = s.sendProbe(wire.ListTools)
	}
}

func (s *Session) sendProbe(method string) *transport.Request {
	s.lastID++
	r := &transport.Request{
		ID: s.lastID, Method: method, Params: s.params(&Call{}, 0, nil),
		Version: s.version, Harmless: true, Probe: true,
	}
	s.conn.Send(r)
	return r
}

// onProbeReply notices a server that is alive but refuses everything. Some say
// so, with HTTP 200 and an error of their own, that they have forgotten the
// session. Only a new handshake helps then.
func (s *Session) onProbeReply(id int64, refusal *wire.Error) {
	p := &s.probes
	switch {
	case s.lost.Err() != nil:
	case p.ping != nil && id == p.ping.ID:
		p.pingAnswered = true
		if refusal != nil {
			s.secondProbe()
		}
	case p.listing != nil && id == p.listing.ID && refusal != nil:
		// A server that never listed may have no tools, and a process that is at work may take one request at a time.
		atWork := s.server().URL == "" && s.hasCallInFlight()
		if s.hasListed.Load() && !atWork {
			s.lose(fmt.Errorf("%w: it refuses even a listing: %s", transport.ErrSessionExpired, s.printable(refusal.Message)))
		}
	}
}
