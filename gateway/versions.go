package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// How a client gets only what its protocol version allows. internal/adapt has the rules.

var errFormTooNew = errors.New("the client's protocol version has no field that takes several values")

// definitionKey names one form of a tool's definition.
type definitionKey struct {
	op            *registry.Operation
	modern, alone bool
}

// definitionOf returns a tool's definition for r's client, or nil if it can be given none.
// Each form is made, and a change to it logged, once for a catalogue.
func (r *request) definitionOf(op *registry.Operation) json.RawMessage {
	if op.Tool == nil {
		return op.Definition()
	}
	key := definitionKey{op, r.Modern, r.Server != ""}
	known, found := r.catalogue.definitions.Load(key)
	if !found {
		original := op.Tool.Raw
		if !key.alone {
			original = op.Definition()
		}
		known = r.noteChange("a tool's definition", op.Tool.Server, op.Tool.OriginalName, original, adapt.Tool(original, r.Version()))
		r.catalogue.definitions.Store(key, known)
	}
	definition, _ := known.(json.RawMessage)
	return r.withOwnView(op.Tool, definition)
}

// noteChange returns adapted, and logs if that is not the original.
func (r *request) noteChange(what, server, name string, original, adapted json.RawMessage) json.RawMessage {
	if bytes.Equal(original, adapted) {
		return original
	}
	fields := []zap.Field{zap.String("server", server), zap.String("name", text.Cut(name, audit.MaxName)), zap.String("protocol", r.Version())}
	if adapted == nil {
		r.log.Warn(what+" was left out, since the client's protocol version does not allow it", fields...)
	} else {
		r.log.Info(what+" was changed to fit the client's protocol version", fields...)
	}
	return adapted
}

// askInItsVersion puts a server's request to r's legacy client.
func (r *request) askInItsVersion(ctx context.Context, method string, params json.RawMessage) (wire.Message, error) {
	fit := adapt.Messages
	if method == wire.Elicit {
		fit = adapt.Form
	}
	server := ""
	if t := r.target.Load(); t != nil { // a login's question is the gateway's own
		server = t.server
	}
	adapted := r.noteChange("a question", server, method, params, fit(params, r.Version()))
	if adapted == nil && params != nil {
		return wire.Message{}, errFormTooNew
	}
	return r.Ask(ctx, method, adapted)
}
