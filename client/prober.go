package client

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// ErrHung is why a session is lost when its server answers nothing any more.
var ErrHung = errors.New("the server hangs: it answers no probe")

// prober sends the probes that the watchdog asks for, and ends a server that
// hangs. Nobody waits for a probe's reply: any message at all shows life.
type prober struct {
	core  *core
	calls *pendingCalls
	// hasListed reports whether the server has ever answered tools/list.
	hasListed func() bool
	heard     atomic.Int64 // when the server last spoke

	mu       sync.Mutex
	watchdog watchdog
	alarm    alarm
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

func newProber(c *core, calls *pendingCalls, hasListed func() bool) *prober {
	p := &prober{core: c, calls: calls, hasListed: hasListed}
	p.alarm = alarm{core: c, ring: p.check}
	return p
}

func (p *prober) noteHeard() { p.heard.Store(int64(p.core.now())) }

// setSilence starts probing, or changes how long a silence may last before that.
func (p *prober) setSilence(silence time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchdog.silence = silence
	p.alarm.ringBy(p.core.now())
}

// probeNow has the server probed without waiting for its silence.
func (p *prober) probeNow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchdog.requestProbe() {
		p.alarm.ringBy(p.core.now())
	}
}

// noteAbandoned is told of a call that the server may still be working on.
func (p *prober) noteAbandoned(sent time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchdog.abandoned(sent, p.core.now())
}

func (p *prober) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarm.stop()
}

// check asks the watchdog, and does as it says.
func (p *prober) check() {
	oldest := p.calls.oldestAtWork()
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.core.now()
	if p.core.isLost() || !p.alarm.rangOnTime(now) {
		return
	}
	action, next := p.watchdog.check(now, time.Duration(p.heard.Load()), oldest)
	p.alarm.ringBy(next)
	switch action {
	case firstProbe:
		p.sendFirstLocked()
	case secondProbe:
		p.sendSecondLocked()
	case hung:
		// Killed first and without grace, so that the calls it never read are known.
		p.core.lose(ErrHung)
		p.core.spawn(func() { p.core.conn.Close(0) })
	case carryOn:
	}
}

// sendFirstLocked begins a round of probing.
func (p *prober) sendFirstLocked() {
	for _, old := range []*transport.Request{p.ping, p.listing} {
		if old != nil {
			p.core.conn.Recall(old)
		}
	}
	if p.ping != nil && p.listing != nil && !p.pingAnswered {
		p.ignoresPing = true
	}
	p.ping, p.listing, p.pingAnswered = nil, nil, false
	switch {
	case p.ignoresPing:
		p.listing = p.send(wire.ListTools)
	case p.core.protocol().modern:
		p.ping = p.send(wire.Discover)
	default:
		p.ping = p.send(wire.Ping)
	}
}

// sendSecondLocked follows a ping that was ignored or refused.
func (p *prober) sendSecondLocked() {
	if p.listing == nil {
		p.listing = p.send(wire.ListTools)
	}
}

func (p *prober) send(method string) *transport.Request {
	agreed := p.core.protocol()
	r := &transport.Request{
		ID: p.core.lastID.Add(1), Method: method, Params: agreed.params(&Call{}, 0, nil),
		Version: agreed.version, Harmless: true, Probe: true,
	}
	p.core.conn.Send(r)
	return r
}

// onReply notices a server that is alive but refuses everything. Some say
// so, with HTTP 200 and an error of their own, that they have forgotten the
// session. Only a new handshake helps then.
func (p *prober) onReply(id int64, refusal *wire.Error) {
	answersListing := p.noteReply(id, refusal != nil)
	if !answersListing || refusal == nil {
		return
	}
	// A server that never listed may have no tools, and a process that is at work may take one request at a time.
	atWork := p.core.server().URL == "" && p.calls.inFlight() > 0
	if p.hasListed() && !atWork {
		p.core.lose(fmt.Errorf("%w: it refuses even a listing: %s", transport.ErrSessionExpired, p.core.printable(refusal.Message)))
	}
}

func (p *prober) noteReply(id int64, refused bool) (answersListing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ping != nil && id == p.ping.ID {
		p.pingAnswered = true
		if refused && !p.core.isLost() {
			p.sendSecondLocked()
		}
	}
	return p.listing != nil && id == p.listing.ID
}
