package gateway

import (
	"context"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// follow begins to watch the runtime, and returns the loop that tells listeners
// what has changed and clears away what has expired.
func (s *Server) follow(ctx context.Context) (loop func()) {
	tools, statuses, events := s.rt.WatchTools(ctx), s.rt.WatchStatus(ctx), s.rt.WatchEvents(ctx)
	return func() {
		sweep := time.NewTimer(s.sweepInterval())
		defer sweep.Stop()
		for open := true; open; {
			var change commands.ToolsChange
			var status commands.StatusChange
			var event commands.Event
			select {
			case change, open = <-tools:
				s.onTools(change.Server)
			case status, open = <-statuses:
				s.onStatus(status)
			case event, open = <-events:
				s.onEvent(event)
			case now := <-sweep.C:
				s.sweep(now)
				sweep.Reset(s.sweepInterval())
			}
		}
		s.cancel() // without its runtime a gateway has nothing to serve
		s.parked.each(s.expire)
	}
}

// tell calls f for each listener whose profile has the server.
func (s *Server) tell(server string, f func(*listener, *profile)) {
	r := s.rules.Load()
	s.listeners.each(func(l *listener) {
		if p := s.profileOf(r, l.caller.Load()); p.includes(server) {
			f(l, p)
		}
	})
}

func (s *Server) onTools(server string) {
	for _, p := range s.rules.Load().profiles {
		p.current() // so that a faulty name is logged now, and not at the next call
	}
	s.tell(server, func(l *listener, _ *profile) { l.post(toolsChanged) })
}

func (s *Server) onStatus(change commands.StatusChange) {
	if change.Removed {
		s.listings.take(change.Server)
		s.listeners.each(func(l *listener) { l.forget(change.Server) })
	}
	arrived := change.State == commands.Connected && change.From != commands.Connected && change.From != commands.Idle
	if change.Capabilities.Resources != nil && (arrived || change.Removed || change.State == commands.Disabled) {
		s.onEvent(commands.Event{Kind: commands.ResourcesChanged, Server: change.Server})
	}
}

func (s *Server) onEvent(e commands.Event) {
	var q question
	switch {
	case e.Kind == commands.ResourcesChanged:
		s.resourceVersion.Add(1)
	case e.Method == "notifications/elicitation/complete":
		_ = jsonx.Unmarshal(e.Params, &q) // without an id it is for nobody
	}
	s.tell(e.Server, func(l *listener, p *profile) {
		switch {
		case !p.reaches(e.Server):
		case e.Kind == commands.PromptsChanged:
			l.post(promptsChanged)
		case e.Kind == commands.ResourcesChanged:
			l.post(resourcesChanged)
		case e.Kind == commands.ResourceUpdated && l.follows(e.Server, e.URI):
			l.queue(notice{method: "notifications/resources/updated", URI: e.URI})
		case q.ID != "" && l.expects(visit{e.Server, q.ID}):
			l.queue(notice{method: e.Method, ElicitationID: q.ID})
		}
	})
}

func (s *Server) sweepInterval() time.Duration {
	return min(15*time.Second, max(10*time.Millisecond, time.Duration(s.rules.Load().SessionIdle)/4))
}

func (s *Server) sweep(now time.Time) {
	s.ledger.sweep(now)
	s.followAuditFile()
	s.parked.each(func(f *flight) {
		if now.After(f.parking.Load().until) {
			s.expire(f)
		}
	})
	cutoff := now.Add(-time.Duration(s.rules.Load().SessionIdle))
	s.sessions.each(func(sess *session) {
		if sess.idleSince(cutoff) {
			sess.end()
		}
	})
}
