package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// instructionsWait bounds the wait for the servers' instructions. Clients give a handshake little time.
const instructionsWait = 800 * time.Millisecond

// handshake answers the first request of a client of either era.
type handshake struct {
	startup   *startup
	protocol  *serve.Server
	listeners *listeners
	views     *views
	clients   *clients
}

func (h *handshake) initialize(ctx context.Context, r *request) (serve.Result, error) {
	protocolVersion, err := h.protocol.Initialize(r.Request)
	if err != nil {
		return nil, err
	}
	r.view = h.views.of(ownerOf(r.Client)) // over HTTP, the session has only just begun
	if err := h.clients.introduce(ctx, r); err != nil {
		return nil, err
	}
	l := h.listeners.add(r, r.Session.Caller, r.Session.Notices, allLists)
	if r.Session.Context().Err() != nil { // it has ended meanwhile, when there was no listener to remove
		h.listeners.remove(l)
	}
	if r.OnStdio() {
		l.watcher.holdUntil(r.Session.Context())
	}
	instructions := h.instructions(ctx, r) // first, since it waits for the servers to describe themselves
	return r.ownResult(struct {
		Version      string          `json:"protocolVersion"`
		Capabilities json.RawMessage `json:"capabilities"`
		ServerInfo   json.RawMessage `json:"serverInfo"`
		Instructions string          `json:"instructions,omitempty"`
	}{protocolVersion, r.serverCapabilities(), r.serverInfo(), instructions}), nil
}

func (h *handshake) discover(ctx context.Context, r *request) (serve.Result, error) {
	instructions := h.instructions(ctx, r)
	return r.ownResult(struct {
		Versions     []string        `json:"supportedVersions"`
		Capabilities json.RawMessage `json:"capabilities"`
		Instructions string          `json:"instructions,omitempty"`
		TTL          int             `json:"ttlMs"`
		CacheScope   string          `json:"cacheScope"`
	}{wire.Versions(), r.serverCapabilities(), instructions, 0, "private"}), nil
}

// instructions puts each server's under its name, unless only one has any.
func (h *handshake) instructions(ctx context.Context, r *request) string {
	if r.Server == "" { // a server that is served alone holds up no other, and the handshake is all its own
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, instructionsWait)
		defer cancel()
	}
	_ = h.startup.await(ctx, r) // those that are there will do
	all := r.view.Instructions()
	for _, in := range h.views.undeclared(r.view.Owner()).Instructions() {
		// A server that is being started anew for this client has most likely the same as before.
		if status, _ := r.view.Status(in.Server); status.Protocol == "" && r.host == nil {
			all = append(all, in)
		}
	}
	slices.SortFunc(all, func(a, b commands.Instructions) int { return cmp.Compare(a.Server, b.Server) })
	var sections []string
	var last string
	for _, in := range all {
		if r.profile.Reaches(in.Server) {
			sections = append(sections, "# "+in.Server+"\n\n"+in.Text)
			last = in.Text
		}
	}
	if len(sections) == 1 {
		return last
	}
	return strings.Join(sections, "\n\n")
}

func ping(_ context.Context, r *request) (serve.Result, error) { return r.emptyResult(), nil }

func setLogLevel(_ context.Context, r *request) (serve.Result, error) {
	level, _ := jsonx.String(jsonx.Field(r.Params.Raw, "level"))
	if !r.Session.SetLogLevel(level) {
		return nil, unknownName("log level", level)
	}
	return r.emptyResult(), nil
}
