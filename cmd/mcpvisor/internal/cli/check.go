package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

func (a *app) checkCommand() *cobra.Command {
	var caller string
	var claims []string
	cmd := &cobra.Command{
		Use:   "check [SERVER...]",
		Short: "Show what the config says, with secrets masked; start nothing",
		Long: `Show what the config says, with secrets masked. Nothing is started.

With --as, show what the gateway gives one caller: their profile, its servers,
tools, prompts and resources, and the limits. That starts the profile's servers.`,
		Example: `  mcpvisor check -c mcp.json
  mcpvisor check --as token:ci
  mcpvisor check --as jwt:alice --claim groups=engineering`,
		ValidArgsFunction: a.completeServers,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("as") || len(claims) > 0 {
				return a.checkAs(cmd.Context(), caller, claims, args)
			}
			servers, err := a.load(cmd.Context(), a.named(args...))
			if err != nil {
				return err
			}
			entries := collect(servers, a.shownEntry)
			var refusals []string
			if len(args) == 0 {
				refusals = a.gatewayProblems(servers)
			}
			if a.json {
				err = a.out.json(checkReport{Servers: entries, GatewayProblems: refusals})
			} else {
				a.printEntries(entries)
				a.printGatewayProblems(refusals)
			}
			if bad := keep(entries, func(e entry) bool { return len(e.Problems) > 0 }); len(bad) > 0 {
				return misuse(fmt.Errorf("%d of %s cannot run", len(bad), count(len(entries), "server")), "Mend the problems above; the other servers work meanwhile.")
			}
			if len(refusals) > 0 {
				return misuse(errors.New("the gateway cannot run"), "Mend the problems above; only `serve` needs these sections.")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&caller, "as", "", "show what the gateway gives `CALLER`: token:NAME, jwt:SUBJECT or local")
	cmd.Flags().StringArrayVar(&claims, "claim", nil, "give the JWT of --as the claim `NAME=VALUE`; repeatable")
	return cmd
}

type checkReport struct {
	Servers         []entry  `json:"servers"`
	GatewayProblems []string `json:"gateway_problems,omitempty"`
}

// gatewayProblems returns why serve would refuse the gateway's sections.
func (a *app) gatewayProblems(servers []config.Server) []string {
	files, err := a.files()
	if err != nil || slices.ContainsFunc(files, isPipe) {
		return nil
	}
	cfg, err := loadGatewayConfig(files)
	if err == nil {
		err = cfg.Check(servers)
	}
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}

func loadGatewayConfig(files []string) (gateway.Config, error) {
	return gateway.LoadConfig(config.Loader{Input: presetInput}, collect(files, func(path string) any { return path })...)
}

// isPipe reports whether a file gives its text only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func (a *app) printGatewayProblems(problems []string) {
	if len(problems) == 0 {
		return
	}
	a.out.printf("\n%s  %s\n", a.out.paint(bold, "the gateway"), a.out.paint(red, "cannot run"))
	for _, problem := range problems {
		a.printFact(red, "problem", problem)
	}
}

// entry is a server's config without its secrets.
type entry struct {
	Name      string           `json:"name"`
	Transport config.Transport `json:"transport"`
	Enabled   bool             `json:"enabled"`
	Source    string           `json:"source"`

	Command     string            `json:"command,omitempty"`
	Args        []string          `json:"args,omitempty"`
	Cwd         string            `json:"cwd,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	InheritEnv  []string          `json:"inherit_env,omitempty"`
	URL         string            `json:"url,omitempty"`
	Headers     map[string]string `json:"headers,omitempty"`
	OAuthClient string            `json:"oauth_client_id,omitempty"`

	Sandbox   *config.Sandbox `json:"sandbox,omitempty"`
	OpenFiles int             `json:"open_files,omitempty"`

	Prefix   string   `json:"prefix"`
	Allow    []string `json:"allow_tools,omitzero"`
	Deny     []string `json:"deny_tools,omitempty"`
	Required bool     `json:"required,omitempty"`
	Lazy     bool     `json:"lazy,omitempty"`
	Deferred bool     `json:"deferred,omitempty"`

	ToolDescriptions map[string]string   `json:"tool_descriptions,omitempty"`
	ToolExamples     map[string][]string `json:"tool_examples,omitempty"`

	Stateless bool `json:"stateless,omitempty"`
	Shared    bool `json:"shared,omitempty"`
	PerUser   bool `json:"per_user,omitempty"`

	StartTimeout int64 `json:"start_timeout_ms"`
	CallTimeout  int64 `json:"call_timeout_ms"`

	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`

	timeouts config.Timeouts
}

func describeEntry(s config.Server) entry {
	problems := append([]string{}, s.Problems...)
	if err := s.Validate(); err != nil && len(problems) == 0 {
		problems = append(problems, err.Error())
	}
	s = s.WithDefaults()
	e := entry{
		Name: s.Name, Transport: s.Transport, Enabled: !s.Disabled, Source: s.Source,
		Command: s.Command, Args: slices.Repeat([]string{redact.Mask}, len(s.Args)), Cwd: s.Cwd,
		Env: masked(s.Env), InheritEnv: s.InheritEnv, Headers: masked(s.Headers), OAuthClient: s.OAuth.ClientID,
		Prefix: s.Prefix, Allow: s.Tools.Allow, Deny: s.Tools.Deny, Required: s.Required, Lazy: s.Lazy, Deferred: s.Deferred,
		ToolDescriptions: s.ToolDescriptions, ToolExamples: s.ToolExamples,
		Stateless: s.Stateless, Shared: s.Shared, PerUser: s.PerUser(),
		StartTimeout: s.Timeouts.Start.Milliseconds(), CallTimeout: s.Timeouts.Call.Milliseconds(), timeouts: s.Timeouts,
		Problems: problems, Warnings: append([]string{}, s.Warnings...),
	}
	e.Sandbox, e.OpenFiles = s.Sandbox, s.Limits.OpenFiles
	if err := checkSandbox(s); err != nil {
		e.Problems = append(e.Problems, err.Error())
	}
	if s.URL != "" {
		e.URL = shownURL(s)
	}
	for _, problem := range s.Dormant {
		e.Warnings = append(e.Warnings, "once enabled: "+problem)
	}
	return e
}

// shownURL returns the URL of s without its secrets. ${user.id} cannot be parsed
// as part of a URL, so a word holds its place meanwhile.
func shownURL(s config.Server) string {
	const standIn = "mcpvisor-user-id"
	s = s.ForUser(standIn)
	return strings.ReplaceAll(redact.For(bridge.Sensitive(s)).Hide(redact.URL(s.URL)), standIn, "${user.id}")
}

func masked(values map[string]string) map[string]string {
	hidden := make(map[string]string, len(values))
	for name := range values {
		hidden[name] = redact.Mask
	}
	return hidden
}

func (a *app) printEntries(entries []entry) {
	if len(entries) == 0 {
		a.noServers()
	}
	for i, e := range entries {
		verdict := a.out.paint(green, "ok")
		if len(e.Problems) > 0 {
			verdict = a.out.paint(red, "cannot run")
		} else if !e.Enabled {
			verdict = a.out.paint(faint, "disabled")
		}
		if i > 0 {
			a.out.printf("\n")
		}
		a.out.printf("%s  %s\n", a.out.paint(bold, text.Line(e.Name)), verdict)
		for _, fact := range e.facts() {
			a.printFact(faint, fact[0], fact[1])
		}
		for _, problem := range e.Problems {
			a.printFact(red, "problem", problem)
		}
		for _, warning := range e.Warnings {
			a.printFact(yellow, "warning", warning)
		}
	}
}

func (a *app) printFact(st style, label, value string) {
	const indent = "             "
	if value != "" {
		a.out.printf("  %s%s", a.out.paint(st, label), a.out.wrap(indent, text.Line(value))[2+len(label):])
	}
}

func (a *app) noServers() {
	a.note(`The config has no servers. Add one under "mcpServers".`)
}

func (e entry) facts() [][2]string {
	keys := func(m map[string]string) string {
		return strings.Join(collect(slices.Sorted(maps.Keys(m)), func(key string) string { return key + "=" + m[key] }), " ")
	}
	var marks []string
	for mark, set := range map[string]bool{
		"required": e.Required, "lazy": e.Lazy, "deferred": e.Deferred, "no prefix": e.Prefix == "",
		"stateless": e.Stateless, "shared": e.Shared, "per user": e.PerUser,
	} {
		if set {
			marks = append(marks, mark)
		}
	}
	slices.Sort(marks)
	if e.Prefix != "" && e.Prefix != e.Name {
		marks = append(marks, "prefix "+e.Prefix)
	}
	if e.OpenFiles > 0 {
		marks = append(marks, fmt.Sprintf("%d open files", e.OpenFiles))
	}
	allow := strings.Join(e.Allow, ", ")
	if e.Allow != nil && allow == "" {
		allow = "no tools"
	}
	facts := [][2]string{
		{"from", e.Source}, {"transport", string(e.Transport)},
		{"command", strings.Join(append([]string{e.Command}, e.Args...), " ")}, {"cwd", e.Cwd},
		{"env", keys(e.Env)}, {"inherits", strings.Join(e.InheritEnv, ", ")},
		{"sandbox", describeSandbox(e.Sandbox)},
		{"url", e.URL}, {"headers", keys(e.Headers)}, {"client id", e.OAuthClient},
		{"allows", allow}, {"denies", strings.Join(e.Deny, ", ")}, {"options", strings.Join(marks, ", ")},
		{"timeouts", fmt.Sprintf("start %s, call %s", brief(e.timeouts.Start), brief(e.timeouts.Call))},
	}
	for _, tool := range slices.Sorted(maps.Keys(e.ToolDescriptions)) {
		facts = append(facts, [2]string{"describes", tool + ": " + e.ToolDescriptions[tool]})
	}
	for _, tool := range slices.Sorted(maps.Keys(e.ToolExamples)) {
		facts = append(facts, [2]string{"examples", tool + ": " + strings.Join(e.ToolExamples[tool], " | ")})
	}
	return facts
}
