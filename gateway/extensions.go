package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// extensions passes on the methods that the gateway does not know.
type extensions struct {
	startup  *startup
	relay    *relay
	recorder *recorder
}

// request is recorded like a tool's call, and is a write, since nothing says what the method does.
func (e *extensions) request(ctx context.Context, r *request) (serve.Result, error) {
	if err := e.startup.await(ctx, r); err != nil {
		return nil, err
	}
	c := &toolCall{view: r.view, Record: r.newRecord(time.Now())}
	c.Method, c.Arguments = r.Method, r.Params.Raw
	server, err := r.serverOfMethod()
	c.Server = server
	if err == nil {
		err = e.recorder.audit.Check()
	}
	if err != nil {
		return nil, e.recorder.record(c, err)
	}
	e.relay.noteTarget(r, server)
	if r.Session != nil {
		r.Session.MarkWritten()
	}
	res, err := e.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		raw, err := r.view.Request(ctx, server, r.Method, adapt.Unrelated(r.Params.Raw), opt)
		result := r.serverResult(raw)
		if failure := e.recorder.recordResult(c, result, err); failure != nil {
			markUndelivered(err)
			return serverResult{}, failure
		}
		return result, err
	})
	if refusal, ok := errors.AsType[notStartedError](err); ok {
		return nil, e.recorder.record(c, refusal.error)
	}
	if err != nil {
		r.OnUndelivered = func() { markUndelivered(err) }
		return nil, err
	}
	return r.passOn(res), nil
}

// serverOfMethod returns the one server that r's method can be for. That is the one which declares an
// extension that is named like the method, or else any extension unknown to us, or else the only one there is.
func (r *request) serverOfMethod() (string, error) {
	var named, extended, all []string
	for _, status := range r.reachedServers() {
		ids := unknownExtensions(status)
		all = append(all, status.Server)
		if len(ids) > 0 {
			extended = append(extended, status.Server)
		}
		if slices.ContainsFunc(ids, func(id string) bool { return isNamedAfter(r.Method, id) }) {
			named = append(named, status.Server)
		}
	}
	candidates := all
	if named != nil {
		candidates = named
	} else if extended != nil {
		candidates = extended
	}
	why := "does not exist"
	switch {
	case len(candidates) > 1:
		why = "is unknown to the gateway, and could be for several servers: send it to /mcp/SERVER"
	case len(candidates) == 1 && !r.profile.GrantsInFull(candidates[0]):
		why = "is unknown to the gateway, and needs a profile that has all of its server"
	case len(candidates) == 1:
		return candidates[0], nil
	}
	return "", &wire.Error{Code: wire.CodeMethodNotFound, Message: `the method "` + text.Cut(r.Method, audit.MaxName) + `" ` + why}
}

// isNamedAfter reports whether a method begins like an extension's id, as
// "com.example/search/run" and "search/run" do for "com.example/search".
func isNamedAfter(method, id string) bool {
	_, name, _ := strings.Cut(id, "/")
	return method == id || strings.HasPrefix(method, id+"/") || strings.HasPrefix(method, name+"/")
}

func (r *request) reachedServers() []commands.Status {
	return slices.DeleteFunc(r.view.Statuses(), func(s commands.Status) bool {
		return s.State == commands.Disabled || !r.profile.Reaches(s.Server)
	})
}

func unknownExtensions(status commands.Status) []string {
	ids := slices.Collect(maps.Keys(status.Capabilities.Extensions))
	ids = slices.AppendSeq(ids, maps.Keys(status.Capabilities.Experimental))
	return slices.DeleteFunc(ids, func(id string) bool { return id == serve.AppsExtension || id == wire.TasksExtension })
}

// workingExtensions returns the servers' extensions and experimental capabilities that r's client can use.
// Those are MCP Apps, and each other one that a single server declares, if the profile has all of that server.
func (r *request) workingExtensions() (declared, experimental map[string]any) {
	servers := r.reachedServers()
	declarers := map[string]int{}
	for _, status := range servers {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(unknownExtensions(status)))) {
			declarers[id]++
		}
	}
	declared, experimental = map[string]any{}, map[string]any{}
	for _, status := range servers {
		keepWorking := func(into, from map[string]any) {
			for id, settings := range from {
				if id == serve.AppsExtension || (declarers[id] == 1 && r.profile.GrantsInFull(status.Server)) {
					into[id] = settings
				}
			}
		}
		keepWorking(declared, status.Capabilities.Extensions)
		keepWorking(experimental, status.Capabilities.Experimental)
	}
	return declared, experimental
}
