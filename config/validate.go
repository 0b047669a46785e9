package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Validate returns why s cannot run, Problems included, or nil.
func (s Server) Validate() error {
	switch {
	case len(s.Problems) > 0:
		return errors.New(strings.Join(s.Problems, "; "))
	case s.Name == "":
		return errors.New("the server has no name")
	case s.Command == "" && s.URL == "" && s.Transport != InMemory:
		return errors.New(`the entry needs a "command" or a "url"`)
	}
	return nil
}

func (s Server) impliedTransport() Transport {
	if s.URL == "" || s.Command != "" {
		return Stdio
	}
	if u, err := url.Parse(s.URL); err == nil && strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return SSE
	}
	return HTTP
}

// Keeps reports whether the tool passes the filter.
func (f ToolFilter) Keeps(tool string) bool {
	matches := func(pattern string) bool { return text.Match(pattern, tool) }
	return (f.Allow == nil || slices.ContainsFunc(f.Allow, matches)) && !slices.ContainsFunc(f.Deny, matches)
}
