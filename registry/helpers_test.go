package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func raw(s string) json.RawMessage { return json.RawMessage(s) }

// newRegistry allows everything unless cfg has a policy.
func newRegistry(t testing.TB, cfg registry.Config) *registry.Registry {
	t.Helper()
	if cfg.Policy.Authorize == nil {
		cfg.Policy = registry.AllowRegistered()
	}
	reg := must(registry.New(cfg))
	t.Cleanup(reg.Close)
	return reg
}

// wantError checks that err has the given words and matches every target.
func wantError(t *testing.T, err error, words string, targets ...error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("%v does not match %q", err, target)
		}
	}
}

type userKey struct{}

func as(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

func perUser() registry.Policy {
	return registry.Policy{Authorize: registry.AllowRegistered().Authorize, ScopeKey: userOf}
}

// echo is an operation that returns its arguments.
func echo(name string) registry.Operation {
	return registry.Operation{Name: name, Summary: "Echo.", Handler: func(_ context.Context, req registry.Request) (*commands.Result, error) {
		return registry.TextResult(string(req.Arguments)), nil
	}}
}

func tool(server, name, description string) commands.Tool {
	return commands.Tool{Name: server + "__" + name, Server: server, OriginalName: name, Description: description}
}

func hitNames(page registry.Page) (names []string) {
	for _, hit := range page.Hits {
		names = append(names, hit.Name)
	}
	return names
}

// source plays a runtime. Its servers run the tools that they list, but for those in live.
type source struct {
	version, sent atomic.Uint64
	result        *commands.Result

	mu    sync.Mutex
	lists map[string]bridge.ToolList
	live  map[string]commands.Tool
}

func newSource(tools ...commands.Tool) *source {
	s := &source{result: registry.TextResult("ran"), lists: map[string]bridge.ToolList{}, live: map[string]commands.Tool{}}
	for _, tool := range tools {
		s.lists[tool.Server] = bridge.ToolList{Version: s.version.Add(1), Tools: append(s.lists[tool.Server].Tools, tool)}
		s.live[tool.Name] = tool
	}
	return s
}

func (s *source) set(server string, tools ...commands.Tool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists[server] = bridge.ToolList{Version: s.version.Add(1), Tools: tools}
	for _, tool := range tools {
		s.live[tool.Name] = tool
	}
}

func (s *source) Version() uint64 { return s.version.Load() }

func (s *source) Tools() map[string]bridge.ToolList {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.lists)
}

func (s *source) Call(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	s.mu.Lock()
	live := s.live[name]
	s.mu.Unlock()
	if err := bridge.Options(&commands.NewCallTool(ctx, name, args, opts...).Options).Admit(live); err != nil {
		return nil, fmt.Errorf("%w: %w", commands.ErrNotSent, err)
	}
	s.sent.Add(1)
	return s.result, nil
}

// sourceOf wraps tools as a runtime's Source method does.
func sourceOf(tools bridge.Source) (source registry.Source) {
	*hidden.Of(&source) = tools
	return source
}
