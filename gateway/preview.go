package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Caller describes whoever has a static token, or else a JWT. The zero value is the caller who needs no token.
type Caller struct {
	// Token is a name in [Auth.Tokens].
	Token string
	// Subject and Claims are those of a JWT. A claim goes by its name in [Rule.Claim].
	Subject string
	Claims  map[string][]string
}

// Preview is what a gateway gives one caller.
type Preview struct {
	// Servers are those of the caller's profile, by name.
	Servers []ServerPreview
	// Settings have their defaults filled in.
	Settings Settings
}

// ServerPreview is what a caller gets of one server. Its lists are empty if it has not listed.
type ServerPreview struct {
	Status commands.Status
	// Tools can be called, and Withheld are the server's others.
	Tools, Withheld []commands.Tool
	Prompts         []commands.Prompt
	// Resources and Templates hold URIs as the caller gets them, which may be aliases.
	Resources, Templates []string
	// ResourcesUnknown says that the server was asked for its resources, and did not list them.
	ResourcesUnknown bool
	// InFull says that the methods of the server's extensions can be used too.
	InFull bool
}

// ProfileOf returns the profile that c gives a caller. If no rule fits, it has no name and
// no servers. Without [Authorization] it has no name, and everything.
func (c Config) ProfileOf(who Caller) (name string, profile Profile, err error) {
	if err := c.validate(); err != nil {
		return "", Profile{}, err
	}
	policy := newPolicy(c, nil, http.DefaultClient, zap.NewNop())
	caller, err := who.under(policy)
	if err != nil {
		return "", Profile{}, err
	}
	given := policy.ProfileOf(caller)
	return given.Name, Profile(given.Grants), nil
}

// Preview returns what a gateway with c in front of rt would give a caller, whose client
// declares no capabilities. Servers are asked for their lists as that user. Nothing is
// audited. It fails where [NewServer] would.
func (c Config) Preview(ctx context.Context, rt *supervisor.Runtime, who Caller) (*Preview, error) {
	c.Audit = nil
	s, err := NewServer(ctx, rt, c)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	config := s.configs.current()
	caller, err := who.under(config.policy)
	if err != nil {
		return nil, err
	}
	account := s.accounts.Open(caller.ID)
	defer account.Close()
	owner := commands.Owner{User: caller.User, Session: previewSession}
	defer func() { _ = s.views.end(ctx, owner) }() // what is left ends with the runtime

	r := &request{Request: &serve.Request{Client: serve.Client{Caller: caller, Account: account}}, config: config, view: s.views.of(owner), log: s.log}
	r.refresh()
	for _, server := range r.catalogue.Servers {
		if r.profile.Includes(server) {
			_ = r.view.Wait(ctx, server) // its status tells of a failure
		}
	}
	if err := s.startup.awaitTools(ctx, r); err != nil {
		return nil, err
	}
	if faults := r.profile.Check(r.view.Statuses()); faults != nil {
		return nil, fmt.Errorf("gateway: %w", errors.Join(faults...))
	}
	index := s.dispatcher.tools.resources.freshIndex(ctx, r)
	preview := &Preview{Settings: config.Settings}
	for _, status := range r.view.Statuses() {
		if r.profile.Includes(status.Server) {
			preview.Servers = append(preview.Servers, r.previewOf(status, index))
		}
	}
	return preview, ctx.Err()
}

// previewSession names the session of a preview. No client's has such a name.
const previewSession = "preview"

func (who Caller) under(policy *access.Policy) (*access.Caller, error) {
	switch {
	case who.Subject == "" && len(who.Claims) > 0:
		return nil, errors.New("only a JWT has claims, and it needs a subject")
	case who.Subject != "" && who.Token != "":
		return nil, errors.New("a caller has a static token or a JWT, and not both")
	case who.Subject != "":
		return policy.Auth.Pretend(who.Subject, who.Claims)
	case who.Token != "":
		return policy.Auth.Static(who.Token)
	}
	return access.NewLocal(), nil
}

func (r *request) previewOf(status commands.Status, index *resourceIndex) ServerPreview {
	server := status.Server
	p := ServerPreview{Status: status, InFull: r.profile.GrantsInFull(server)}
	for _, tool := range r.catalogue.Lists[server].Tools {
		if r.profile.Allows(&tool) {
			p.Tools = append(p.Tools, tool)
		} else {
			p.Withheld = append(p.Withheld, tool)
		}
	}
	if !r.profile.Reaches(server) {
		return p
	}
	p.Prompts = slices.DeleteFunc(slices.Clone(r.view.Prompts()), func(prompt commands.Prompt) bool { return prompt.Server != server })
	listed := index.listings[server]
	if listed == nil {
		p.ResourcesUnknown = slices.Contains(index.servers, server)
		return p
	}
	for _, resource := range listed.resources {
		p.Resources = append(p.Resources, index.uriFor(resourceAt{server, resource.URI}))
	}
	for _, template := range listed.templates {
		p.Templates = append(p.Templates, index.uriFor(resourceAt{server, template.URITemplate}))
	}
	return p
}
