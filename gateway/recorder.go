package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// recorder tells the audit log and the metrics how each tool call and each read ended.
type recorder struct {
	audit   *audit.Log
	metrics *metrics
	log     *zap.Logger
}

// record writes the record of a call that ended with err. It returns err, or
// the failure to write, in which case the caller must get nothing else.
func (rec *recorder) record(c *toolCall, err error) error {
	return cmp.Or(rec.recordResult(c, serverResult{}, err), err)
}

// recordResult is record for a call that ran. It returns only the failure to write.
func (rec *recorder) recordResult(c *toolCall, res serverResult, err error) error {
	c.Took = time.Since(c.Start)
	c.Outcome = outcomeOf(err)
	if err == nil && res.resultType == wire.ResultInputRequired {
		c.Outcome = audit.InputRequired
	}
	if err == nil && c.Task != "" {
		c.Outcome = audit.TaskStarted
	}
	if c.Server == "" && c.Tool != "" && !c.isMeta {
		tool, _ := c.view.Tool(c.Tool)
		c.Server = tool.Server
	}
	rec.metrics.observeCall(c)
	return rec.write(&c.Record)
}

// newRecord returns a record that names r's caller, profile and client.
func (r *request) newRecord(start time.Time) audit.Record {
	return audit.Record{
		Start: start, Caller: r.Caller.ID, Profile: r.profile.Name,
		Client: r.Software.Name, ClientVersion: r.Software.Version,
	}
}

// recordRead is [recorder.record] for the read of a resource.
func (rec *recorder) recordRead(r *request, start time.Time, res serverResult, err error) error {
	read := r.newRecord(start)
	read.Method, read.URI = r.Method, r.Params.URI
	read.Took, read.Outcome = time.Since(start), outcomeOf(err)
	if t := r.target.Load(); t != nil {
		read.Server = t.server
	}
	if isNotFound(err) || isOwnNotFound(err) {
		read.Outcome = audit.NotFound
	} else if res.resultType == wire.ResultInputRequired {
		read.Outcome = audit.InputRequired
	}
	rec.metrics.observeRead(&read)
	return cmp.Or(rec.write(&read), err)
}

func (rec *recorder) write(c *audit.Record) error {
	if failure := rec.audit.Write(c); failure != nil {
		rec.log.Error("a call could not be recorded; no tool runs until the audit log works again", zap.String("caller", c.Caller),
			zap.String("server", c.Server), zap.String("outcome", string(c.Outcome)), zap.Error(failure))
		return failure
	}
	return nil
}

// outcomeOf adds the gateway's own outcomes to [commands.OutcomeOf].
func outcomeOf(err error) commands.Outcome {
	if err == nil {
		return commands.OutcomeOK
	}
	_, limited := errors.AsType[*access.LimitError](err)
	_, oversized := errors.AsType[oversizedError](err)
	_, ownRefusal := err.(*wire.Error) //nolint:errorlint // one that is wrapped comes from a server
	switch {
	case errors.Is(err, registry.ErrFailed):
		return commands.OutcomeToolError
	case errors.Is(err, registry.ErrDenied):
		return audit.Denied
	case errors.Is(err, commands.ErrUnknownTool):
		return audit.UnknownTool
	case errors.Is(err, context.Canceled):
		return audit.Cancelled
	case limited, oversized:
		return audit.Limited
	case errors.Is(err, commands.ErrOutcomeUnknown):
		return commands.OutcomeUnknown
	case errors.Is(err, serve.ErrDraining), errors.Is(err, audit.ErrBroken):
		return commands.OutcomeNotSent
	case isModelsMistake(err), ownRefusal:
		return audit.Invalid
	}
	return commands.OutcomeOf(err)
}
