package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
)

// activeConfig is a [Config] in force. It never changes: a reload replaces it.
type activeConfig struct {
	Settings
	policy  *access.Policy
	audited bool
}

// configs holds the config in force, and passes a new one on to the parts that it concerns.
type configs struct {
	views    *views
	audit    *audit.Log
	accounts *access.Accounts
	protocol *serve.Server
	client   *http.Client
	log      *zap.Logger

	applying sync.Mutex
	active   atomic.Pointer[activeConfig]
}

func (c *configs) current() *activeConfig { return c.active.Load() }

// apply changes nothing if it fails.
func (c *configs) apply(cfg Config) error {
	c.applying.Lock()
	defer c.applying.Unlock()
	next, err := c.compile(cfg)
	if err == nil && cfg.Audit != nil {
		err = c.openAudit(audit.Config(*cfg.Audit))
	}
	if err != nil {
		return fmt.Errorf("gateway: %w", err)
	}
	c.accounts.SetLimits(access.Limits{
		MaxSessions: next.MaxSessions, MaxCallerSessions: next.MaxCallerSessions,
		MaxQuestions: next.MaxQuestions, MaxConcurrent: next.MaxConcurrent,
		RatePerMinute: next.RatePerMinute, RateBurst: next.RateBurst,
		MaxBytes: next.MaxBytes, MaxCallerBytes: next.MaxCallerBytes,
	})
	c.protocol.SetLimits(serve.Limits{
		MaxBodyBytes: next.MaxBodyBytes, MaxConnections: next.MaxConnections,
		SessionIdle: time.Duration(next.SessionIdle), Drain: time.Duration(next.Drain),
	})
	c.active.Store(next)
	return nil
}

func (c *configs) openAudit(cfg audit.Config) error {
	err := c.audit.Open(cfg)
	if err != nil && c.audit.KeepFile(cfg) {
		c.log.Error("the audit file cannot be opened anew, and records go to the one that is open", zap.Error(err))
		return nil
	}
	return err
}

func (c *configs) compile(cfg Config) (*activeConfig, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	last := c.current()
	if last == nil {
		last = &activeConfig{policy: &access.Policy{}}
	}
	dropsAuth := last.policy.Auth != nil && cfg.Auth == nil
	dropsAuthorization := last.policy.Rules != nil && cfg.Authorization == nil
	dropsAudit := last.audited && cfg.Audit == nil
	if dropsAuth || dropsAuthorization || dropsAudit {
		return nil, errors.New(`"auth", "authorization" and "audit" can be removed only by a restart`)
	}
	policy, err := c.compilePolicy(cfg, last.policy)
	return &activeConfig{Settings: cfg.withDefaults(), policy: policy, audited: cfg.Audit != nil}, err
}

// newPolicy keeps the keys and verified tokens of lastAuth, which may be nil.
func newPolicy(cfg Config, lastAuth *access.Authenticator, client *http.Client, log *zap.Logger) *access.Policy {
	policy := &access.Policy{Profiles: map[string]*access.Profile{}, Log: log}
	if cfg.Authorization == nil {
		everything := access.Grants{Servers: []string{"*"}, Tools: []string{"*"}}
		policy.Fallback = access.NewProfile("", everything, log)
		return policy
	}
	policy.Fallback = access.NewProfile("", access.Grants{}, log)
	for _, rule := range cfg.Authorization.Callers {
		policy.Rules = append(policy.Rules, access.Rule(rule))
	}
	if cfg.Auth != nil {
		policy.Auth = access.NewAuthenticator(access.Auth(*cfg.Auth), lastAuth, client)
	}
	for name, profile := range cfg.Authorization.Profiles {
		policy.Profiles[name] = access.NewProfile(name, access.Grants(profile), log)
	}
	return policy
}

func (c *configs) compilePolicy(cfg Config, last *access.Policy) (*access.Policy, error) {
	policy := newPolicy(cfg, last.Auth, c.client, c.log)
	var refused []error
	for _, name := range slices.Sorted(maps.Keys(policy.Profiles)) {
		profile := policy.Profiles[name]
		faults := c.views.faultsOf(profile)
		old := last.Profiles[name]
		unchanged := old != nil && reflect.DeepEqual(old.Grants, profile.Grants)
		if !unchanged {
			refused = append(refused, faults...)
		} else if faults != nil {
			// What is in force already fails closed, and must not keep a token from being revoked.
			c.log.Error("a profile no longer fits the servers", zap.Error(errors.Join(faults...)))
		}
	}
	return policy, errors.Join(refused...)
}

// checkProfiles follows the runtime's tools, so that a faulty name is logged before a call meets it.
// It returns when changes is closed.
func (c *configs) checkProfiles(changes <-chan commands.ToolsChange) {
	for range changes {
		for _, profile := range c.current().policy.Profiles {
			c.views.own.catalogue().Under(profile)
		}
	}
}
