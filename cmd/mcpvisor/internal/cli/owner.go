package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/names"
)

// lister returns the names of a runtime's tools, or of its prompts.
type lister func(backend) []string

// withOwner runs only the server of a tool or prompt, and calls use once that is listed.
func (a *app) withOwner(ctx context.Context, kind, name string, from freshness, list lister, use func(backend) error) error {
	var all []config.Server
	servers, err := a.load(ctx, func(loaded []config.Server) ([]config.Server, error) {
		all = loaded
		return a.owners(ctx, loaded, name, list), nil
	})
	if err != nil {
		return err
	}
	if len(servers) == 1 {
		if err := a.runnable(servers[0]); err != nil {
			return err
		}
	}
	var tool string
	if kind == "tool" {
		tool = name
	}
	return a.runFor(ctx, tool, servers, from, func(rt backend) error {
		known := list(rt)
		if slices.Contains(known, name) {
			return use(rt)
		}
		if err := a.reportTrouble(rt); err != nil {
			return err
		}
		known = append(known, a.fromCache(ctx, all, list)...)
		return unknown(kind, name, known, fmt.Sprintf("`%s` lists the %ss.", a.commandLine(kind+"s"), kind))
	})
}

// withServer runs only the named server, and calls use if that has connected.
func (a *app) withServer(ctx context.Context, name string, use func(backend) error) error {
	servers, err := a.load(ctx, a.named(name))
	if err == nil {
		err = a.runnable(servers[0])
	}
	if err != nil {
		return err
	}
	return a.run(ctx, servers, live, func(rt backend) error {
		if err := a.reportTrouble(rt); err != nil {
			return err
		}
		return use(rt)
	})
}

// owners returns the servers that could have a name: the one that the cache
// says has it, else those with its prefix, else those with none.
func (a *app) owners(ctx context.Context, all []config.Server, name string, list lister) []config.Server {
	possible := keep(all, func(s config.Server) bool {
		return s.NoPrefix && !s.Disabled || !s.NoPrefix && names.MayOwn(s.WithDefaults().Prefix, name)
	})
	if len(possible) <= 1 {
		return possible
	}
	for i := range possible {
		if one := possible[i : i+1]; slices.Contains(a.fromCache(ctx, one, list), name) {
			return one
		}
	}
	if prefixed := keep(possible, func(s config.Server) bool { return !s.NoPrefix }); len(prefixed) > 0 {
		return prefixed
	}
	return possible
}

// fromCache returns what list finds in the cache, however old, and starts nothing.
func (a *app) fromCache(ctx context.Context, servers []config.Server, list lister) []string {
	quiet := *a
	quiet.verbose = false
	rt, err := quiet.spawn(ctx, servers, cachedOnly)
	if err != nil {
		return nil
	}
	defer rt.Close()
	if rt.Wait(ctx) != nil {
		return nil
	}
	return list(rt)
}
