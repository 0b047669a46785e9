package config

import (
	"strings"
	"time"
)

// A key is one meaning and all of its spellings.
type key struct {
	// names are separated by spaces. The first is ours, unless foreign is set.
	names string
	// set reads the current setting into the server. Keys without it mean nothing to us.
	set func(*reader)

	foreign bool // only other hosts write it, so our schema leaves it out
	target  bool // it is a command or a URL
	reaches bool // it says how to reach the server, which an in-memory one overrules
	named   bool // its members are set one by one
	adds    bool // it does not replace an earlier setting of the same key
	rank    int
}

// sets reports whether name is the first of k's names.
func (k *key) sets(name string) bool {
	first, _, _ := strings.Cut(k.names, " ")
	return first == name
}

// groups maps the keys that may hold an object to the prefix of its members' keys.
var groups = map[string]string{
	"transport": "", "command": "command.", "timeout": "timeout.",
	"oauth": "oauth.", "auth": "oauth.", "restart": "restart.", "limits": "limits.",
}

// keys lists every key of every dialect. Where two set the same field in one
// entry, the later row wins.
var keys = []key{
	{names: "disabled", adds: true, set: func(r *reader) { r.switchOffIf(true) }},
	{names: "enabled isActive", adds: true, set: func(r *reader) { r.switchOffIf(false) }},
	{names: "required", set: func(r *reader) { r.Required = r.flag() }},
	{names: "lazy", set: func(r *reader) { r.Lazy = r.flag() }},
	{names: "proxy", foreign: true, set: func(r *reader) { r.Deferred = r.at.value == true }},
	{names: "deferred", set: func(r *reader) { r.Deferred = r.flag() }},
	{names: "retryIdempotent", set: func(r *reader) { r.RetryIdempotent = r.flag() }},
	{names: "protocol", set: func(r *reader) { r.Protocol = r.text() }},
	{names: "prefix toolPrefix", set: (*reader).prefix},

	{names: "cwd workingDirectory", set: func(r *reader) { r.Cwd = r.resolve(r.text()) }},
	{names: "envFile", adds: true, set: (*reader).envFile},
	{names: "env environment command.env", named: true, set: (*reader).env},
	{names: "inheritEnv", set: (*reader).inheritEnv},
	{names: "env_vars", foreign: true, set: (*reader).envVars},
	{names: "args command.args", set: (*reader).args},
	{names: "command cmd command.path", target: true, reaches: true, set: (*reader).command},
	{names: "input", set: (*reader).input},

	{names: "url serverUrl baseUrl", target: true, reaches: true, set: (*reader).url},
	{names: "httpUrl", foreign: true, target: true, reaches: true, set: func(r *reader) { r.url(); r.Transport = HTTP }},
	{names: "type transport transportType", reaches: true, set: (*reader).transport},
	{names: "headers http_headers", named: true, reaches: true, set: (*reader).header},
	{names: "env_http_headers", foreign: true, named: true, reaches: true, set: (*reader).headerFromEnv},
	{names: "bearer_token_env_var", foreign: true, reaches: true, set: (*reader).bearerFromEnv},
	{names: "headersHelper", foreign: true, reaches: true, set: func(r *reader) { r.warn(`is never run: use "headers"`) }},
	{names: "oauth.clientId", reaches: true, set: func(r *reader) { r.OAuth.ClientID = r.text() }},
	{names: "oauth.clientSecret", reaches: true, set: func(r *reader) { r.OAuth.ClientSecret = r.text() }},
	{names: "oauth.scopes oauth.scope scopes", reaches: true, set: (*reader).scopes},
	{names: "oauth.callbackPort", reaches: true, set: func(r *reader) { r.OAuth.CallbackPort = r.integer() }},
	{names: "oauth.redirectUri", reaches: true, set: func(r *reader) { r.OAuth.RedirectURI = r.text() }},
	{names: "oauth.issuer", reaches: true, set: func(r *reader) { r.OAuth.Issuer = r.text() }},
	{names: "oauth.resource", reaches: true, set: (*reader).resource},
	{names: "oauth.authorizationParams", named: true, reaches: true, set: (*reader).authorizationParam},
	{names: "oauth.grant", reaches: true, set: func(r *reader) { r.OAuth.Grant = r.text() }},
	{names: "oauth.clientMetadataUrl", reaches: true, set: func(r *reader) { r.OAuth.ClientMetadataURL = r.text() }},

	{names: "tools", foreign: true, adds: true, set: (*reader).tools},
	{names: "allowTools allowedTools includeTools enabledTools", set: func(r *reader) { r.allow(r.names()) }},
	{names: "denyTools excludeTools disabledTools", adds: true, set: func(r *reader) { r.Tools.Deny = append(r.Tools.Deny, r.names()...) }},

	{names: "timeout", foreign: true, set: (*reader).bareTimeout},
	{names: "timeout.startup startup_timeout_ms", foreign: true, set: func(r *reader) { r.Timeouts.Start = r.duration(time.Millisecond) }},
	{names: "timeout.catalog", foreign: true, set: (*reader).catalogTimeout},
	{names: "timeout.execution", foreign: true, set: func(r *reader) { r.Timeouts.Call = r.duration(time.Millisecond) }},
	{names: "startup_timeout_sec", foreign: true, set: func(r *reader) { r.Timeouts.Start = r.duration(time.Second) }},
	{names: "tool_timeout_sec", foreign: true, set: func(r *reader) { r.Timeouts.Call = r.duration(time.Second) }},
	{names: "startTimeout", set: func(r *reader) { r.Timeouts.Start = r.duration(0) }},
	{names: "callTimeout", set: func(r *reader) { r.Timeouts.Call = r.duration(0) }},
	{names: "totalTimeout", set: func(r *reader) { r.Timeouts.Total = r.duration(0) }},
	{names: "idleTimeout", set: func(r *reader) { r.Timeouts.Idle = r.duration(0) }},
	{names: "probeTimeout", set: func(r *reader) { r.Timeouts.Probe = r.duration(0) }},
	{names: "stopTimeout", set: func(r *reader) { r.Timeouts.Stop = r.duration(0) }},

	{names: "restart.policy restart", set: (*reader).restartPolicy},
	{names: "restart.limit", set: (*reader).restartLimit},
	{names: "restart.minDelay", set: func(r *reader) { r.Restart.MinDelay = r.duration(0) }},
	{names: "restart.maxDelay", set: func(r *reader) { r.Restart.MaxDelay = r.duration(0) }},
	{names: "restart.stableAfter", set: func(r *reader) { r.Restart.StableAfter = r.duration(0) }},
	{names: "limits.concurrent", set: func(r *reader) { r.Limits.Concurrent = r.integer() }},
	{names: "limits.queued", set: (*reader).queued},
	{names: "limits.messageBytes", set: func(r *reader) { r.Limits.MessageBytes = r.integer() }},
	{names: "limits", foreign: true, set: func(r *reader) { r.fail("must be an object") }},

	{names: "settings", foreign: true, set: func(r *reader) { r.extension = true }},
	// These are listed so that none is taken for a slip of another key.
	{names: "autoApprove alwaysAllow trust description name note scope source dev gallery version watchPaths oauth auth oauth.enabled", foreign: true},
}

var keysByName, spellings = indexKeys()

func indexKeys() (map[string]*key, []spelling) {
	index := map[string]*key{}
	var meaningful []string
	for i := range keys {
		k := &keys[i]
		k.rank = i
		for name := range strings.FieldsSeq(k.names) {
			index[fold(name)] = k
			if k.set != nil {
				meaningful = append(meaningful, name)
			}
		}
	}
	return index, spell(append(meaningful, "oauth")...)
}
