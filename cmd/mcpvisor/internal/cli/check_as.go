package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const callerForms = "Name a caller as the audit log does: --as token:NAME, --as jwt:SUBJECT or --as local."

// checkAs shows what the gateway gives a caller. With names, it starts and shows only those servers.
func (a *app) checkAs(ctx context.Context, caller string, claims, names []string) error {
	who, err := parseCaller(caller, claims)
	if err != nil {
		return misuse(err, callerForms)
	}
	cfg, err := a.gatewayConfig()
	if err != nil {
		return err
	}
	profileName, profile, err := cfg.ProfileOf(who)
	if err != nil {
		return misuse(err, callerForms)
	}
	isShown := func(server string) bool { return len(names) == 0 || slices.Contains(names, server) }
	servers, err := a.load(ctx, func(all []config.Server) ([]config.Server, error) {
		_, err := a.named(names...)(all)
		return all, err
	})
	if err != nil {
		return err
	}
	for i, s := range servers { // all stay in the runtime, since other profiles name them
		inProfile := slices.Contains(profile.Servers, "*") || slices.Contains(profile.Servers, s.Name)
		servers[i].Disabled = s.Disabled || !inProfile || !isShown(s.Name)
	}
	preview, err := a.preview(ctx, cfg, servers, who)
	if err != nil {
		return err
	}

	shown := keep(preview.Servers, func(s gateway.ServerPreview) bool { return isShown(s.Status.Server) })
	report := callerReport{
		Caller: caller, Profile: profileName, Unrestricted: cfg.Authorization == nil,
		Roots: profile.Roots || caller == "local", MetaTools: preview.Settings.MetaTools,
		Servers: collect(shown, describeGrant), Limits: limitsOf(preview.Settings),
	}
	if a.json {
		err = a.out.json(report)
	} else {
		a.printCallerReport(report)
	}
	return cmp.Or(err, a.reportUnlisted(shown))
}

func parseCaller(caller string, claims []string) (who gateway.Caller, err error) {
	kind, name, _ := strings.Cut(caller, ":")
	switch {
	case caller == "local":
	case kind == "token" && name != "":
		who.Token = name
	case kind == "jwt" && name != "":
		who.Subject = name
	case caller != "" && kind == caller:
		who.Token = caller
	default:
		return who, fmt.Errorf("%q is no caller", caller)
	}
	who.Claims = map[string][]string{}
	for _, claim := range claims {
		name, value, isPair := strings.Cut(claim, "=")
		if !isPair || name == "" {
			return who, fmt.Errorf("--claim takes NAME=VALUE, and got %q", claim)
		}
		who.Claims[name] = append(who.Claims[name], value)
	}
	return who, nil
}

func (a *app) gatewayConfig() (gateway.Config, error) {
	files, err := a.files()
	if err != nil {
		return gateway.Config{}, err
	}
	if slices.ContainsFunc(files, isPipe) {
		return gateway.Config{}, misuse(errors.New("--as reads the config twice, which a pipe does not allow"), "Save it to a file.")
	}
	cfg, err := loadGatewayConfig(files)
	if err != nil {
		return cfg, misuse(err, "Mend the file, or name another with -c FILE.")
	}
	return cfg, nil
}

func (a *app) preview(ctx context.Context, cfg gateway.Config, servers []config.Server, who gateway.Caller) (*gateway.Preview, error) {
	rt, err := a.spawn(ctx, servers, live)
	if err != nil {
		return nil, err
	}
	defer a.close(rt)
	defer a.activity.show(func() string { return describeStarting(rt.Statuses()) })()
	if err := rt.Wait(ctx); err != nil {
		return nil, err
	}
	preview, err := cfg.Preview(ctx, rt, who)
	if err != nil && ctx.Err() == nil {
		return nil, misuse(err, "`serve` would refuse this config too.")
	}
	return preview, err
}

// reportUnlisted names the servers that have failed. A missing login is the caller's own business, and no failure.
func (a *app) reportUnlisted(servers []gateway.ServerPreview) (err error) {
	for _, s := range servers {
		if isDown(s.Status) && s.Status.State != commands.NeedsAuth {
			a.complain(fmt.Errorf("server %q: %s", s.Status.Server, causeOf(s.Status)), append(quoteStderr(s.Status), a.remedies(s.Status)...))
			err = failed(nil)
		} else if s.ResourcesUnknown {
			a.complain(fmt.Errorf("server %q did not list its resources", s.Status.Server), nil)
			err = failed(nil)
		}
	}
	return err
}

type callerReport struct {
	Caller  string `json:"caller"`
	Profile string `json:"profile"`
	// Unrestricted says that the config has no "authorization".
	Unrestricted bool          `json:"unrestricted"`
	Roots        bool          `json:"roots"`
	MetaTools    bool          `json:"meta_tools"`
	Servers      []serverGrant `json:"servers"`
	Limits       callerLimits  `json:"limits"`
}

type serverGrant struct {
	Name  string         `json:"name"`
	State commands.State `json:"state"`
	// Tools are all that can be called, and WriteTools those of them that are not marked read-only.
	Tools         []string `json:"tools"`
	WriteTools    []string `json:"write_tools"`
	WithheldTools []string `json:"withheld_tools"`
	Prompts       []string `json:"prompts"`
	Resources     []string `json:"resources"`
	Templates     []string `json:"resource_templates"`
	Extensions    bool     `json:"extensions"`
}

func describeGrant(s gateway.ServerPreview) serverGrant {
	name := func(t commands.Tool) string { return t.Name }
	writes := keep(s.Tools, func(t commands.Tool) bool { return !t.ReadOnly })
	return serverGrant{
		Name: s.Status.Server, State: s.Status.State, Extensions: s.InFull,
		Tools: collect(s.Tools, name), WriteTools: collect(writes, name), WithheldTools: collect(s.Withheld, name),
		Prompts:   collect(s.Prompts, func(p commands.Prompt) string { return p.Name }),
		Resources: append([]string{}, s.Resources...), Templates: append([]string{}, s.Templates...),
	}
}

// callerLimits are the settings that hold for each caller apart. A rate of 0 is no limit.
type callerLimits struct {
	MaxConcurrent     int `json:"max_concurrent"`
	RatePerMinute     int `json:"rate_per_minute"`
	RateBurst         int `json:"rate_burst"`
	MaxCallerSessions int `json:"max_caller_sessions"`
	MaxQuestions      int `json:"max_questions"`
	MaxBodyBytes      int `json:"max_body_bytes"`
	MaxCallerBytes    int `json:"max_caller_bytes"`
}

func limitsOf(s gateway.Settings) callerLimits {
	return callerLimits{
		MaxConcurrent: s.MaxConcurrent, RatePerMinute: s.RatePerMinute, RateBurst: s.RateBurst,
		MaxCallerSessions: s.MaxCallerSessions, MaxQuestions: s.MaxQuestions, MaxBodyBytes: s.MaxBodyBytes, MaxCallerBytes: s.MaxCallerBytes,
	}
}

func (a *app) printCallerReport(r callerReport) {
	caller := a.out.paint(bold, text.Line(r.Caller))
	switch {
	case r.Unrestricted:
		a.out.printf("%s  gets everything, since the config has no \"authorization\"\n", caller)
	case len(r.Servers) == 0 && r.Profile == "":
		a.out.printf("%s  %s\n", caller, a.out.paint(red, "gets nothing, since no rule fits"))
		return
	default:
		a.out.printf("%s  has the profile %s\n", caller, a.out.paint(bold, text.Line(r.Profile)))
	}
	a.printLimits(r.Limits)
	if r.Roots {
		a.printFact(faint, "roots", "reach the gateway's own processes")
	}
	if r.MetaTools {
		a.printFact(faint, "listing", "only search_tools, inspect_tool and call_tool, which reach the tools below")
	}
	for _, s := range r.Servers {
		a.printGrant(s)
	}
}

func (a *app) printLimits(l callerLimits) {
	requests := fmt.Sprintf("%d at once", l.MaxConcurrent)
	if l.RatePerMinute > 0 {
		requests += fmt.Sprintf(", %d a minute, in bursts of %d", l.RatePerMinute, l.RateBurst)
	}
	a.printFact(faint, "requests", requests)
	a.printFact(faint, "open", count(l.MaxCallerSessions, "session")+", "+count(l.MaxQuestions, "question"))
	const mebibyte = 1 << 20
	a.printFact(faint, "memory", fmt.Sprintf("%.4g MiB a message, %.4g MiB in all", float64(l.MaxBodyBytes)/mebibyte, float64(l.MaxCallerBytes)/mebibyte))
}

func (a *app) printGrant(s serverGrant) {
	summary := fmt.Sprintf("%d of %s", len(s.Tools), count(len(s.Tools)+len(s.WithheldTools), "tool"))
	if s.State != commands.Connected && s.State != commands.Idle {
		summary = a.out.paint(yellow, string(s.State))
	}
	a.out.printf("\n%s  %s\n", a.out.paint(bold, text.Line(s.Name)), summary)
	reads := keep(s.Tools, func(name string) bool { return !slices.Contains(s.WriteTools, name) })
	a.printFact(green, "reads", strings.Join(reads, ", "))
	a.printFact(yellow, "writes", strings.Join(s.WriteTools, ", "))
	a.printFact(faint, "withheld", strings.Join(s.WithheldTools, ", "))
	a.printFact(faint, "prompts", strings.Join(s.Prompts, ", "))
	a.printFact(faint, "resources", strings.Join(slices.Concat(s.Resources, s.Templates), ", "))
}
