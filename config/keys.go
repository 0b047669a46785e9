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
	exact   bool // it is too like other words to be suggested for a slip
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
	"requestoptions": "requestoptions.",
}

// keys lists every key of every dialect. Where two set the same field in one
// entry, the later row wins.
var keys = []key{
	{names: "disabled", adds: true, set: func(r *reader) { r.switchOffIf(true) }},
	{names: "enabled isActive", adds: true, set: func(r *reader) { r.switchOffIf(false) }},
	{names: "required", set: func(r *reader) { r.Required = r.flag() }},
	{names: "startup", foreign: true, exact: true, set: func(r *reader) { r.Lazy = r.flagOrValue() == false }},
	{names: "lazy", set: func(r *reader) { r.Lazy = r.flag() }},
	{names: "proxy", foreign: true, set: func(r *reader) { r.Deferred = r.flagOrValue() == true }},
	{names: "deferred", set: func(r *reader) { r.Deferred = r.flag() }},
	{names: "retryIdempotent", set: func(r *reader) { r.RetryIdempotent = r.flag() }},
	{names: "stateless", set: func(r *reader) { r.Stateless = r.flag() }},
	{names: "shared", set: func(r *reader) { r.Shared = r.flag() }},
	{names: "protocol", set: func(r *reader) { r.Protocol = r.text() }},
	{names: "prefix toolPrefix", set: (*reader).prefix},

	{names: "cwd workingDirectory", set: (*reader).cwd},
	{names: "envFile", adds: true, set: (*reader).envFile},
	{names: "env envs environment command.env", named: true, set: (*reader).env},
	{names: "inheritEnv", set: (*reader).inheritEnv},
	{names: "env_vars", foreign: true, set: (*reader).envVars},
	{names: "env_keys", foreign: true, set: (*reader).envKeys},
	{names: "args command.args", set: (*reader).args},
	{names: "command cmd executable command.path", target: true, reaches: true, set: (*reader).command},
	{names: "input", set: (*reader).input},

	{names: "url uri serverUrl baseUrl", target: true, reaches: true, set: (*reader).url},
	{names: "httpUrl", foreign: true, target: true, reaches: true, set: func(r *reader) { r.url(); r.Transport = HTTP }},
	{names: "type transport transportType", reaches: true, set: (*reader).transport},
	{names: "sandboxEnabled", foreign: true, reaches: true, adds: true, set: (*reader).sandboxEnabled},
	{names: "sandbox", reaches: true, adds: true, set: (*reader).sandbox},
	{names: "uses", foreign: true, exact: true, reaches: true, set: func(r *reader) { r.block(`the entry "uses" a block that only Continue can fetch`) }},
	{names: "headers http_headers requestOptions.headers", named: true, reaches: true, set: (*reader).header},
	{names: "env_http_headers", foreign: true, named: true, reaches: true, set: (*reader).headerFromEnv},
	{names: "bearerToken", foreign: true, reaches: true, set: (*reader).bearer},
	{names: "bearer_token_env_var bearerTokenEnv", foreign: true, reaches: true, set: (*reader).bearerFromEnv},
	{names: "headersHelper", foreign: true, reaches: true, set: func(r *reader) { r.warn(`is never run: use "headers"`) }},
	{names: "apiKey authProviderType obo", foreign: true, exact: true, reaches: true, set: func(r *reader) { r.warn(`has no effect: use "headers" or "oauth"`) }},
	{names: "oauth.clientId oauth_client_id", reaches: true, set: func(r *reader) { r.OAuth.ClientID = r.text() }},
	{names: "oauth.clientSecret oauth_client_secret", reaches: true, set: func(r *reader) { r.OAuth.ClientSecret = r.text() }},
	{names: "oauth.scopes oauth.scope scopes oauthScopes oauthScope", reaches: true, set: (*reader).scopes},
	{names: "oauth.callbackPort oauth_callback_port", reaches: true, set: func(r *reader) { r.OAuth.CallbackPort = r.integer() }},
	{names: "oauth.redirectUri oauth.redirectUrl oauthRedirectUrl", reaches: true, set: (*reader).redirectURI},
	{names: "oauth.issuer", reaches: true, set: func(r *reader) { r.OAuth.Issuer = r.text() }},
	{names: "oauth.resource oauth_resource", reaches: true, set: (*reader).resource},
	{names: "oauth.authorizationParams", named: true, reaches: true, set: (*reader).authorizationParam},
	{names: "oauth.grant oauth.grantType", reaches: true, set: (*reader).grant},
	{names: "oauth.clientMetadataUrl", reaches: true, set: func(r *reader) { r.OAuth.ClientMetadataURL = r.text() }},
	{names: "oauth.assertionFile", reaches: true, set: func(r *reader) { r.OAuth.AssertionFile = r.resolve(r.text()) }},
	{names: "oauth.idpIssuer", reaches: true, set: func(r *reader) { r.OAuth.IDPIssuer = r.text() }},
	{names: "oauth.idpClientId", reaches: true, set: func(r *reader) { r.OAuth.IDPClientID = r.text() }},
	{names: "oauth.idpClientSecret", reaches: true, set: func(r *reader) { r.OAuth.IDPClientSecret = r.text() }},

	{names: "tools", foreign: true, adds: true, set: (*reader).tools},
	{names: "allowTools allowedTools includeTools enabledTools available_tools", set: func(r *reader) { r.allow(r.names()) }},
	{names: "denyTools excludeTools disabledTools blockedTools", adds: true, set: func(r *reader) { r.Tools.Deny = append(r.Tools.Deny, r.names()...) }},
	{names: "toolDescriptions", named: true, set: (*reader).toolDescription},
	{names: "toolExamples", named: true, set: (*reader).toolExamples},

	{names: "timeout", foreign: true, set: (*reader).bareTimeout},
	{names: "timeout.startup startup_timeout_ms initTimeout connectionTimeout", foreign: true, set: func(r *reader) { r.Timeouts.Start = r.duration(time.Millisecond) }},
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
	{names: "limits.memory", set: func(r *reader) { r.Limits.Memory = r.size() }},
	{names: "limits.processes", set: func(r *reader) { r.Limits.Processes = r.integer() }},
	{names: "limits.concurrent", set: func(r *reader) { r.Limits.Concurrent = r.integer() }},
	{names: "limits.queued", set: (*reader).queued},
	{names: "limits.messageBytes", set: func(r *reader) { r.Limits.MessageBytes = r.integer() }},
	{names: "limits.instances", set: func(r *reader) { r.Limits.Instances = r.integer() }},
	{names: "limits.totalInstances", set: func(r *reader) { r.Limits.TotalInstances = r.integer() }},
	{names: "limits.openFiles", set: func(r *reader) { r.Limits.OpenFiles = r.integer() }},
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
			if k.set != nil && !k.exact {
				meaningful = append(meaningful, name)
			}
		}
	}
	return index, spell(append(meaningful, "oauth")...)
}
