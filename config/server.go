package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Transport says how a server is reached.
type Transport string

// The transports.
const (
	Stdio    Transport = "stdio"
	HTTP     Transport = "http" // streamable HTTP
	SSE      Transport = "sse"  // the HTTP+SSE transport of protocol 2024-11-05
	InMemory Transport = "in-memory"
)

// Server describes one MCP server, whichever file or dialect it came from.
// It needs a Name and one of Command and URL; every other zero value selects a
// default. Values are literal: only the file reader expands variables. The one
// exception is ${user.id}, which [Server.ForUser] replaces.
//
// Its JSON has all its values, secrets too. That is not the form of a config file.
type Server struct {
	Name string `json:"name"`
	// Transport defaults to Stdio for a Command. For a URL it defaults to HTTP,
	// or to SSE if the path ends in /sse; the other is tried when that is refused.
	Transport Transport `json:"transport,omitzero"`

	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
	Env     map[string]string `json:"env,omitzero"`
	Cwd     string            `json:"cwd,omitzero"`
	// InheritEnv names host variables that the child gets beyond the safe
	// defaults. The name "*" passes all of them.
	InheritEnv []string `json:"inherit_env,omitzero"`
	// Environ, if it is not nil, stands in for the host's variables as what the child
	// inherits from. It has the form of os.Environ.
	Environ []string `json:"environ,omitzero"`
	// Sandbox, unless nil, confines the child.
	Sandbox *Sandbox `json:"sandbox,omitzero"`

	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
	OAuth   OAuth             `json:"oauth,omitzero"`

	// Input is handed to an in-memory server's factory.
	Input json.RawMessage `json:"input,omitzero"`

	// Disabled servers are never contacted.
	Disabled bool `json:"disabled,omitzero"`
	// Required makes the server's failure to start the failure of the whole load.
	Required bool `json:"required,omitzero"`
	// Lazy servers start on their first call.
	Lazy bool `json:"lazy,omitzero"`
	// Deferred tools are found through search and left out of full listings for models.
	Deferred bool `json:"deferred,omitzero"`
	// Protocol pins a protocol version such as "2025-11-25". By default the
	// newest that both sides speak is used, and in memory 2025-11-25, which is faster.
	Protocol string `json:"protocol,omitzero"`

	// Prefix starts the name of each tool and prompt. It defaults to Name.
	Prefix string `json:"prefix,omitzero"`
	// NoPrefix leaves the names as the server gives them.
	NoPrefix bool       `json:"no_prefix,omitzero"`
	Tools    ToolFilter `json:"tools,omitzero"`
	// ToolDescriptions replace the descriptions that the server gives. The keys are
	// the server's own names for its tools.
	ToolDescriptions map[string]string `json:"tool_descriptions,omitzero"`
	// ToolExamples are requests that a search should find a tool by, under the same
	// keys. No model or client is shown them.
	ToolExamples map[string][]string `json:"tool_examples,omitzero"`

	// RetryIdempotent sends a call once more after a crash left its outcome
	// unknown, if the server marks the tool read-only or idempotent.
	RetryIdempotent bool `json:"retry_idempotent,omitzero"`

	// Stateless says that the server keeps nothing between calls. No call is
	// refused after a restart, and all with the same entry and login share an instance.
	Stateless bool `json:"stateless,omitzero"`
	// Shared asks for one instance and one login for all users and sessions.
	Shared bool `json:"shared,omitzero"`

	Timeouts Timeouts `json:"timeouts,omitzero"`
	Restart  Restart  `json:"restart,omitzero"`
	Limits   Limits   `json:"limits,omitzero"`

	// Source is the file that the entry came from, if any.
	Source string `json:"source,omitzero"`
	// Problems are the reasons why the entry cannot run, such as an unset
	// variable. They fail this server only, and hold no secret.
	Problems []string `json:"problems,omitzero"`
	// Forbidden says that one of Problems is no slip, but a restriction that cannot be applied.
	Forbidden bool `json:"forbidden,omitzero"`
	// Dormant holds what would be the Problems of a disabled server. Validate
	// reports them once Disabled is cleared.
	Dormant []string `json:"dormant,omitzero"`
	// Warnings are likely mistakes that do not stop the server, such as a misspelt key.
	Warnings []string `json:"warnings,omitzero"`
}

// OAuth says how to log in to a server. With the zero value, the authorization
// server is discovered and a client is registered at login.
type OAuth struct {
	// ClientID and ClientSecret name a client that was registered beforehand.
	ClientID     string   `json:"client_id,omitzero"`
	ClientSecret string   `json:"client_secret,omitzero"`
	Scopes       []string `json:"scopes,omitzero"`
	// CallbackPort fixes the loopback port of the redirect URL.
	CallbackPort int `json:"callback_port,omitzero"`

	// RedirectURI fixes the whole redirect URL, which must be on loopback.
	RedirectURI string `json:"redirect_uri,omitzero"`
	// Issuer pins the authorization server.
	Issuer string `json:"issuer,omitzero"`
	// Resource replaces the resource indicator (RFC 8707) that the server names.
	Resource string `json:"resource,omitzero"`
	// NoResource sends no resource indicator, for issuers that refuse one.
	NoResource bool `json:"no_resource,omitzero"`
	// AuthorizationParams are added to the authorization request.
	AuthorizationParams map[string]string `json:"authorization_params,omitzero"`
	// Grant is how a token is obtained. The default is GrantAuthorizationCode.
	Grant string `json:"grant,omitzero"`
	// ClientMetadataURL is the address of a client ID metadata document. It is
	// the client's ID at issuers that take such documents.
	ClientMetadataURL string `json:"client_metadata_url,omitzero"`

	// AssertionFile holds the JWT of GrantJWTBearer, or the ID token of
	// GrantEnterprise. It is read whenever a token is needed. Without ${user.id}
	// it serves only the runtime's own user, or everybody if the entry is Shared.
	AssertionFile string `json:"assertion_file,omitzero"`
	// IDPIssuer is the identity provider of GrantEnterprise.
	IDPIssuer string `json:"idp_issuer,omitzero"`
	// IDPClientID and IDPClientSecret name the client that the ID token was issued to.
	IDPClientID     string `json:"idp_client_id,omitzero"`
	IDPClientSecret string `json:"idp_client_secret,omitzero"`
}

// The values of [OAuth.Grant].
const (
	GrantAuthorizationCode = "authorization_code" // a person logs in with a browser
	GrantClientCredentials = "client_credentials" // the client logs in as itself
	GrantJWTBearer         = "jwt_bearer"         // a workload logs in with its platform's JWT (RFC 7523)
	GrantEnterprise        = "enterprise"         // an identity provider vouches for the holder of an ID token
)

// ToolFilter selects tools by the server's own names for them. In a pattern,
// * matches any run of characters and ? any one.
type ToolFilter struct {
	// Allow, unless nil, keeps only the tools that match. An empty list keeps none.
	Allow []string `json:"allow,omitzero"`
	// Deny drops the tools that match, whatever Allow says. Hosts write
	// the tool "files.drop" as "files_drop" in their rules, so that denies it too.
	Deny []string `json:"deny,omitzero"`
}

// Keeps reports whether the tool passes the filter.
func (f ToolFilter) Keeps(tool string) bool {
	matches := func(pattern string) bool { return text.Match(pattern, tool) }
	if f.Allow != nil && !slices.ContainsFunc(f.Allow, matches) || slices.ContainsFunc(f.Deny, matches) {
		return false
	}
	if len(f.Deny) == 0 {
		return true
	}
	plain := plainName(tool)
	return plain == tool || !slices.ContainsFunc(f.Deny, func(pattern string) bool { return text.Match(pattern, plain) })
}

// Timeouts are a server's time limits.
type Timeouts struct {
	// Start bounds the first attempt, from launch to listing. Retries get longer. Default 30 s.
	Start time.Duration `json:"start_ns,omitzero"`
	// Call bounds a call's time without progress, questions aside. Default 5 min.
	Call time.Duration `json:"call_ns,omitzero"`
	// Total bounds a call in all. Default 1 h, or Call if that is longer.
	Total time.Duration `json:"total_ns,omitzero"`
	// Idle stops a server that has had no call for this long. Default never.
	Idle time.Duration `json:"idle_ns,omitzero"`
	// Probe is the silence after which a server is probed; a third as much
	// again means that it hangs. Default 30 s.
	Probe time.Duration `json:"probe_ns,omitzero"`
	// Stop is the wait after closing stdin, and again after SIGTERM. Default 2 s.
	Stop time.Duration `json:"stop_ns,omitzero"`
}

// RestartPolicy says which ends of a server lead to another attempt.
type RestartPolicy string

// The restart policies.
const (
	RestartAlways    RestartPolicy = "always"
	RestartOnFailure RestartPolicy = "on-failure" // not after exit code 0
	RestartNever     RestartPolicy = "never"
)

// Restart says whether and how soon a server is started again.
type Restart struct {
	// Policy defaults to RestartAlways.
	Policy RestartPolicy `json:"policy,omitzero"`
	// Limit is the most restarts in a row without stable running. Default none.
	Limit int `json:"limit,omitzero"`
	// MinDelay and MaxDelay bound the backoff. Defaults 100 ms and 30 s.
	MinDelay time.Duration `json:"min_delay_ns,omitzero"`
	MaxDelay time.Duration `json:"max_delay_ns,omitzero"`
	// StableAfter is the uptime that resets the backoff. Default 30 s.
	StableAfter time.Duration `json:"stable_after_ns,omitzero"`
}

// Limits bound what one server may cost.
type Limits struct {
	// Memory, in bytes, and Processes bound the process tree of each instance. One that
	// passes either is replaced between calls, and at twice as much it is ended at once.
	// They need a Command. Default none.
	Memory    int64 `json:"memory,omitzero"`
	Processes int   `json:"processes,omitzero"`
	// Concurrent is the most calls in flight. Default 256. With 1, every
	// question of a legacy server can be traced to its caller.
	Concurrent int `json:"concurrent,omitzero"`
	// Queued is the most calls that wait; further ones fail as busy.
	// Default 1024; negative allows none beyond Concurrent.
	Queued int `json:"queued,omitzero"`
	// MessageBytes is the size of the largest message either way. Default 64 MiB.
	MessageBytes int `json:"message_bytes,omitzero"`
	// Instances is the most instances that one user has at a time. Default 8.
	Instances int `json:"instances,omitzero"`
	// TotalInstances is the most instances of all users together.
	// Default 256, or Instances if that is more.
	TotalInstances int `json:"total_instances,omitzero"`
	// OpenFiles is the most files that each of an instance's processes may have open. Default: the host's limit.
	OpenFiles int `json:"open_files,omitzero"`
}

// WithDefaults returns s with the transport, prefix, timeouts, restart settings
// and limits that apply to it filled in.
func (s Server) WithDefaults() Server {
	s.Transport = cmp.Or(s.Transport, s.impliedTransport())
	if s.Prefix = cmp.Or(s.Prefix, s.Name); s.NoPrefix {
		s.Prefix = ""
	}

	t := &s.Timeouts
	t.Start = cmp.Or(t.Start, 30*time.Second)
	t.Call = cmp.Or(t.Call, 5*time.Minute)
	t.Total = cmp.Or(t.Total, max(time.Hour, t.Call))
	t.Probe = cmp.Or(t.Probe, 30*time.Second)
	t.Stop = cmp.Or(t.Stop, 2*time.Second)

	r := &s.Restart
	r.Policy = cmp.Or(r.Policy, RestartAlways)
	r.MinDelay = cmp.Or(r.MinDelay, 100*time.Millisecond)
	r.MaxDelay = cmp.Or(r.MaxDelay, max(30*time.Second, r.MinDelay))
	r.StableAfter = cmp.Or(r.StableAfter, 30*time.Second)

	l := &s.Limits
	l.Concurrent = cmp.Or(l.Concurrent, 256)
	l.Queued = cmp.Or(l.Queued, 1024)
	l.MessageBytes = cmp.Or(l.MessageBytes, 64<<20)
	l.Instances = cmp.Or(l.Instances, 8)
	l.TotalInstances = cmp.Or(l.TotalInstances, max(256, l.Instances))
	return s
}

func (s Server) impliedTransport() Transport {
	if s.URL == "" || s.Command != "" {
		return Stdio
	}
	if u, err := url.Parse(s.forAnyUser().URL); err == nil && strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return SSE
	}
	return HTTP
}

// clone returns a copy of s that shares no memory with it.
func (s Server) clone() Server {
	for _, list := range []*[]string{
		&s.Args, &s.InheritEnv, &s.Environ, &s.OAuth.Scopes, &s.Tools.Allow, &s.Tools.Deny, &s.Problems, &s.Dormant, &s.Warnings,
	} {
		*list = slices.Clone(*list)
	}
	s.Env, s.Headers, s.Input = maps.Clone(s.Env), maps.Clone(s.Headers), slices.Clone(s.Input)
	s.OAuth.AuthorizationParams = maps.Clone(s.OAuth.AuthorizationParams)
	s.Sandbox = s.Sandbox.Clone()
	s.ToolDescriptions = maps.Clone(s.ToolDescriptions)
	s.ToolExamples = cloneExamples(s.ToolExamples)
	return s
}

// String names the server and its transport, and so keeps secrets out of logs.
func (s Server) String() string {
	return fmt.Sprintf("%q (%s)", s.Name, cmp.Or(s.Transport, s.impliedTransport()))
}

// GoString is String, for the %#v verb.
func (s Server) GoString() string { return s.String() }
