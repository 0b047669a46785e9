package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
)

// Config says who may use a gateway, for what, and what is recorded. With the
// zero value everyone on this machine may use everything, and nobody else anything.
type Config struct {
	// Auth makes HTTP callers show a token. It needs Authorization.
	Auth          *Auth
	Authorization *Authorization
	Audit         *Audit
	Settings
}

// Auth says which bearer tokens are good: JWTs of an issuer, static ones, or both.
type Auth struct {
	// Issuer is the OpenID Connect issuer whose JWT access tokens are taken.
	Issuer string `json:"issuer"`
	// Resource is the URL of /mcp as callers reach it. Issuer needs it.
	Resource string `json:"resource"`
	// Audience must be in a JWT's aud claim. It defaults to Resource.
	Audience string `json:"audience"`
	// Scopes must all be in a JWT's scope or scp claim.
	Scopes []string `json:"scopes"`
	// Tokens holds static tokens, of 16 characters or more, by their caller's name.
	Tokens map[string]string `json:"tokens"`
}

// Authorization maps callers to profiles. A caller that no rule fits gets nothing.
type Authorization struct {
	Profiles map[string]Profile `json:"profiles"`
	// Callers are tried in order, and the first that fits decides.
	Callers []Rule `json:"callers"`
}

// Profile is what a caller may use. A tool is written SERVER__TOOL, with the
// server's name whatever its prefix; * stands for any run of characters, and ? for one.
type Profile struct {
	// Servers give their prompts, resources and instructions, and are the only
	// source of tools. "*" is all of them.
	Servers []string `json:"servers"`
	// Tools are allowed. If it is nil, those that their server marks read-only are.
	Tools []string `json:"tools"`
	// ToolsDeny are taken away again.
	ToolsDeny []string `json:"toolsDeny"`
	// Roots lets the roots of a caller with a token reach the gateway's own processes.
	// A server such as the filesystem one then opens whatever folder of this machine they name.
	Roots bool `json:"roots"`
}

// Rule gives a profile to the callers that fit one of Token, Subject, Claim and Local.
type Rule struct {
	// Token is a name in [Auth.Tokens].
	Token string `json:"token"`
	// Subject is a JWT's sub claim, or "*" for any.
	Subject string `json:"subject"`
	// Claim names a claim of a JWT that is Value, or is a list that holds it.
	// Dots lead into objects, unless a claim has the whole name.
	Claim string `json:"claim"`
	Value string `json:"value"`
	// Local fits those who need no token: the client on stdio, and everyone if there is no [Auth].
	Local bool `json:"local"`

	Profile string `json:"profile"`
}

// Audit says where a line of JSON for each tool call and each read of a resource goes: to File or to Writer.
type Audit struct {
	// File is appended to, and is created for its owner's eyes only.
	File string `json:"file"`
	// Writer gets whole lines, from one goroutine at a time.
	Writer io.Writer `json:"-"`
	// Arguments adds each call's arguments, which may hold secrets.
	Arguments bool `json:"arguments"`
}

// Settings are what a file has under "gateway". A zero value selects the default.
type Settings struct {
	// MetaTools lists search_tools, inspect_tool and call_tool in place of the catalogue.
	MetaTools bool `json:"metaTools"`
	// AllowedOrigins are those of the web pages that may use the gateway, such as
	// "http://localhost:6274". By default none may. "*" is all of them, and needs [Auth].
	AllowedOrigins []string `json:"allowedOrigins"`

	// StartWait bounds how long after a server's start listings still wait for it. Default 5 s.
	StartWait Duration `json:"startWait"`
	// Drain bounds how long calls may go on once the gateway is told to stop. Default 10 s.
	Drain Duration `json:"drain"`
	// SessionIdle ends an HTTP session that has no request or stream open. Default 1 h.
	SessionIdle Duration `json:"sessionIdle"`

	// MaxBodyBytes is the size of a client's largest message. Default 16 MiB.
	MaxBodyBytes int `json:"maxBodyBytes"`
	// MaxResultBytes is the size above which a tool's result is cut, and kept for the tool read_result.
	// It is 16 KiB at least, or -1 for no limit. The default is 8 MiB on stdio, and no limit over HTTP.
	MaxResultBytes int `json:"maxResultBytes"`
	// MaxCallerBytes bounds what one caller's messages, results, parked calls and
	// sessions hold. Default 128 MiB, or twice MaxBodyBytes if that is more.
	MaxCallerBytes int `json:"maxCallerBytes"`
	// MaxBytes bounds the same for all callers together. Default 1 GiB, or MaxCallerBytes if that is more.
	MaxBytes int `json:"maxBytes"`
	// MaxConnections bounds the connections to a server from [NewHTTPServer]. Default
	// 20,000. They never get more than three quarters of the process's file descriptors.
	MaxConnections int `json:"maxConnections"`
	// MaxSessions bounds HTTP sessions and subscription streams together. Default 10,000.
	MaxSessions int `json:"maxSessions"`
	// MaxCallerSessions is one caller's share of MaxSessions. Default 1,000.
	MaxCallerSessions int `json:"maxCallerSessions"`
	// MaxQuestions bounds the questions that wait for one caller. Default 64.
	MaxQuestions int `json:"maxQuestions"`
	// MaxConcurrent bounds one caller's requests in progress. Default 256.
	MaxConcurrent int `json:"maxConcurrent"`
	// RatePerMinute bounds one caller's requests. By default there is no bound.
	RatePerMinute int `json:"ratePerMinute"`
	// RateBurst is how many of those may come at once. It defaults to RatePerMinute.
	RateBurst int `json:"rateBurst"`
}

// Duration is a time.Duration that a file writes with its unit, as in "30s".
type Duration time.Duration

// UnmarshalText reads the form of time.ParseDuration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return errors.New(`a duration is a number and a unit, such as "30s"`)
	}
	*d = Duration(parsed)
	return nil
}

// LoadConfig reads the top-level keys auth, authorization, audit and gateway,
// each from the last source that has it. An unknown key inside them is an error.
func LoadConfig(loader config.Loader, sources ...any) (Config, error) {
	var c Config
	for _, section := range []struct {
		key  string
		into any
	}{{"auth", &c.Auth}, {"authorization", &c.Authorization}, {"audit", &c.Audit}, {"gateway", &c.Settings}} {
		if _, err := loader.Section(section.key, section.into, sources...); err != nil {
			return Config{}, err
		}
	}
	return c, c.validate()
}

func (s Settings) withDefaults() Settings {
	s.AllowedOrigins = slices.Clone(s.AllowedOrigins)
	s.StartWait = cmp.Or(s.StartWait, Duration(5*time.Second))
	s.Drain = cmp.Or(s.Drain, Duration(10*time.Second))
	s.SessionIdle = cmp.Or(s.SessionIdle, Duration(time.Hour))
	s.MaxBodyBytes = cmp.Or(s.MaxBodyBytes, 16<<20)
	s.MaxCallerBytes = cmp.Or(s.MaxCallerBytes, max(128<<20, s.MaxBodyBytes, 2*min(s.MaxBodyBytes, math.MaxInt/2)))
	s.MaxBytes = cmp.Or(s.MaxBytes, max(1<<30, s.MaxCallerBytes))
	s.MaxConnections = cmp.Or(s.MaxConnections, 20_000)
	s.MaxSessions = cmp.Or(s.MaxSessions, 10_000)
	s.MaxCallerSessions = cmp.Or(s.MaxCallerSessions, 1000)
	s.MaxQuestions = cmp.Or(s.MaxQuestions, 64)
	s.MaxConcurrent = cmp.Or(s.MaxConcurrent, 256)
	s.RateBurst = cmp.Or(s.RateBurst, s.RatePerMinute)
	return s
}

// String keeps the tokens out of logs.
func (a Auth) String() string {
	return fmt.Sprintf("auth with issuer %q and %d static tokens", a.Issuer, len(a.Tokens))
}
