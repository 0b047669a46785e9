package gateway

import (
	"bytes"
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
	// hasTasks says that the client's version has tasks, and declaresTasks that the client does.
	hasTasks, declaresTasks bool
}

// definitionOf returns a tool's definition for r's client, or nil if it can be given none.
// Each form is made, and a change to it logged, once for a catalogue.
func (r *request) definitionOf(op *registry.Operation) json.RawMessage {
	if op.Tool == nil {
		return op.Definition()
	}
	key := definitionKey{op, r.Modern, r.Server != "", adapt.HasLegacyTasks(r.Version()), r.Capabilities.LegacyTasks}
	known, found := r.catalogue.definitions.Load(key)
	if !found {
		original := op.Tool.Raw
		if !key.alone {
			original = op.Definition()
		}
		adapted := r.noteChange("a tool's definition", op.Tool.Server, op.Tool.OriginalName, original, adapt.Tool(original, r.Version()))
		known = r.withTaskSupport(op.Tool, adapted)
		r.catalogue.definitions.Store(key, known)
	}
	definition, _ := known.(json.RawMessage)
	return r.withOwnView(op.Tool, definition)
}

// noteChange returns adapted, and logs if that is not the original.
func (r *request) noteChange(what, server, name string, original, adapted json.RawMessage) json.RawMessage {
	logChange(r.log, what, server, name, r.Version(), original, adapted)
	return adapted
}

func logChange(log *zap.Logger, what, server, name, version string, original, adapted json.RawMessage) {
	if bytes.Equal(original, adapted) {
		return
	}
	fields := []zap.Field{zap.String("server", server), zap.String("name", text.Cut(name, audit.MaxName)), zap.String("protocol", version)}
	if adapted == nil {
		log.Warn(what+" was left out, since the client's protocol version does not allow it", fields...)
	} else {
		log.Info(what+" was changed to fit the client's protocol version", fields...)
	}
}

// fitted returns a server's request as the client's protocol version allows it.
func (way asking) fitted(log *zap.Logger, method string, params json.RawMessage) (json.RawMessage, error) {
	adapted := params
	switch method {
	case wire.Elicit:
		adapted = adapt.Form(params, way.Session.Version())
	case wire.Sample:
		adapted = adapt.Messages(params, way.Session.Version())
	}
	logChange(log, "a question", way.server, method, way.Session.Version(), params, adapted)
	if adapted == nil && params != nil {
		return nil, errFormTooNew
	}
	return adapted, nil
}
