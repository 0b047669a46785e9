package gateway

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/zap"
)

// rules is a [Config] in force. It never changes: a reload replaces it.
type rules struct {
	Settings
	auth     *authenticator // nil without Auth
	callers  []Rule
	profiles map[string]*profile
	// fallback is for callers that no rule fits: nothing with Authorization, and everything without.
	fallback *profile
	audited  bool
}

// Reconfigure puts cfg in force for all further requests, also of open
// sessions. After an error nothing has changed.
// It refuses to drop Auth, Authorization or Audit, so that no slip opens a running gateway.
func (s *Server) Reconfigure(cfg Config) error {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	next, err := s.compile(cfg, s.rules.Load())
	if err == nil {
		if err = s.audit.direct(cfg.Audit); err != nil && s.audit.keep(cfg.Audit) {
			s.log.Error("the audit file cannot be opened anew, and records go to the one that is open", zap.Error(err))
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("gateway: %w", err)
	}
	s.rules.Store(next)
	s.listeners.each(func(l *listener) { l.post(toolsChanged, promptsChanged, resourcesChanged) })
	return nil
}

func (s *Server) followAuditFile() {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	if cfg := s.audit.moved(); cfg != nil {
		if err := s.audit.direct(cfg); err != nil {
			s.log.Error("the audit file was moved, and records still go to it", zap.Error(err))
		}
	}
}

func (s *Server) compile(cfg Config, last *rules) (*rules, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if last == nil {
		last = &rules{}
	}
	if last.auth != nil && cfg.Auth == nil || last.callers != nil && cfg.Authorization == nil || last.audited && cfg.Audit == nil {
		return nil, errors.New(`"auth", "authorization" and "audit" can be removed only by a restart`)
	}
	newProfile := func(name string, p Profile) *profile {
		p.Servers, p.Tools, p.ToolsDeny = slices.Clone(p.Servers), slices.Clone(p.Tools), slices.Clone(p.ToolsDeny)
		return &profile{Profile: p, name: name, source: s.rt.Source(), statuses: s.rt.Statuses, log: s.log}
	}
	r := &rules{Settings: cfg.withDefaults(), profiles: map[string]*profile{}, audited: cfg.Audit != nil}
	if cfg.Authorization == nil {
		r.fallback = newProfile("", Profile{Servers: []string{"*"}, Tools: []string{"*"}})
		return r, nil
	}
	r.callers, r.fallback = slices.Clone(cfg.Authorization.Callers), newProfile("", Profile{})
	var f faults
	statuses := s.rt.Statuses()
	for _, name := range slices.Sorted(maps.Keys(cfg.Authorization.Profiles)) {
		p := newProfile(name, cfg.Authorization.Profiles[name])
		r.profiles[name] = p
		var own faults
		p.check(&own, statuses)
		// What is in force already fails closed, and must not keep a token from being revoked.
		if old := last.profiles[name]; old == nil || !reflect.DeepEqual(old.Profile, p.Profile) {
			f = append(f, own...)
		} else if own != nil {
			s.log.Error("a profile no longer fits the servers", zap.Error(errors.Join(own...)))
		}
	}
	if cfg.Auth != nil {
		r.auth = newAuthenticator(*cfg.Auth, last.auth, s.client)
	}
	return r, errors.Join(f...)
}

// profileOf returns what c may use under r. It is decided once for each token and config.
func (s *Server) profileOf(r *rules, c *caller) *profile {
	if g := c.grant.Load(); g != nil && g.rules == r {
		return g.profile
	}
	p := r.fallback
	if i := slices.IndexFunc(r.callers, c.fits); i >= 0 && r.auth.vouchesFor(c) {
		p = r.profiles[r.callers[i].Profile]
	} else if r.callers != nil {
		s.log.Warn("a caller has no profile, and so gets nothing", zap.String("caller", c.id))
	}
	c.grant.Store(&grant{r, p})
	return p
}
