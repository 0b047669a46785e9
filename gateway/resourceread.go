package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How a resource is read, from whichever server has it.

// read gives out a resource only once the read is recorded.
func (rs *resources) read(ctx context.Context, r *request) (serve.Result, error) {
	start := time.Now()
	call, err := rs.reader(ctx, r)
	if err == nil {
		err = rs.recorder.audit.Check()
	}
	if err != nil {
		return nil, rs.recorder.recordRead(r, start, serverResult{}, err)
	}
	res, err := rs.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		res, err := call(ctx, opt)
		if err == nil { // the dispatcher would refuse it too, but after the record
			err = r.checkReplySize(replySize(r.passOnResource(res), nil))
		}
		if err := rs.recorder.recordRead(r, start, res, err); err != nil {
			return serverResult{}, err
		}
		return res, nil
	})
	if refusal, ok := errors.AsType[notStartedError](err); ok {
		return nil, rs.recorder.recordRead(r, start, serverResult{}, refusal.error)
	}
	if refusal, refused := errors.AsType[*commands.ServerError](err); refused && r.meansNotFound(refusal.Code) {
		return nil, &wire.Error{Code: r.notFoundCode(), Message: refusal.Message, Data: refusal.Data}
	}
	if err != nil {
		return nil, err
	}
	return r.passOnResource(res), nil
}

// meansNotFound reports whether a code is the one for a missing resource in the era of the server that r went to.
func (r *request) meansNotFound(code int64) bool {
	if t := r.target.Load(); t != nil && code == wire.CodeInvalidParams {
		status, _ := r.view.Status(t.server)
		return wire.IsModern(status.Protocol)
	}
	return code == wire.CodeLegacyNotFound
}

// reader returns the call that reads r's URI.
func (rs *resources) reader(ctx context.Context, r *request) (serverCall, error) {
	uri := r.Params.URI
	at, found := r.locate(uri)
	var servers []string
	if index := r.view.resources.get(r.profile); index != nil {
		servers = index.serversOf(uri)
	}
	if !found && servers == nil {
		var err error
		servers, err = rs.askWhoHas(ctx, r, uri)
		at, found = r.locate(uri) // servers may have listed meanwhile
		mayStillCome := isOwnNotFound(err) && r.resources.unconnected != nil
		if err != nil && !found && !mayStillCome {
			return nil, err
		}
	}
	if found {
		return func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
			return rs.readAt(ctx, r, at, opt)
		}, nil
	}
	return func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		return rs.readWherever(ctx, r, servers, opt)
	}, nil
}

// readWherever tries the servers that are likely to have r's URI, and then any that turn out to have it.
func (rs *resources) readWherever(ctx context.Context, r *request, likely []string, opt commands.CallOption) (serverResult, error) {
	res, err := rs.readFromFirst(ctx, r, likely, opt)
	isMissing := func() bool { return isNotFound(err) || isOwnNotFound(err) }
	if !isMissing() && !errors.Is(err, commands.ErrNotSent) {
		return res, err
	}
	tryAgain := func(index *resourceIndex) {
		if present := index.serversOf(r.Params.URI); !slices.Equal(present, likely) {
			likely = present
			res, err = rs.readFromFirst(ctx, r, likely, opt)
		}
	}

	// The resource may have moved since the session's index was made.
	index := rs.freshIndex(ctx, r)
	tryAgain(index)
	if !isMissing() || index.exact[r.Params.URI] != "" { // if a server lists the URI, no other is waited for
		return res, err
	}

	// A URI does not say whose it is, so any server that is still starting may bring it.
	var busy error
	for failure := range r.view.awaitEach(ctx, index.unconnected) {
		switch {
		case ctx.Err() != nil:
			return serverResult{}, ctx.Err()
		case errors.Is(failure, commands.ErrBusy):
			busy = callerr.NotSent(commands.ErrBusy)
		case failure == nil:
			tryAgain(rs.freshIndex(ctx, r.refreshedCopy()))
		}
		if !isMissing() {
			return res, err
		}
	}
	return res, cmp.Or(busy, err)
}

func (rs *resources) readAt(ctx context.Context, r *request, at resourceAt, opt commands.CallOption) (serverResult, error) {
	rs.relay.noteTarget(r, at.server)
	res, err := r.view.ReadResource(ctx, at.server, at.uri, opt)
	if err != nil {
		return serverResult{}, err
	}
	if at.uri != r.Params.URI {
		return r.serverResult(withAliasedContents(res.Raw, at.server)), nil
	}
	return r.serverResult(res.Raw), nil
}

// readFromFirst goes on to the next server only after "not found". After any other
// error the resource may be this server's, so another's is no answer.
func (rs *resources) readFromFirst(ctx context.Context, r *request, servers []string, opt commands.CallOption) (serverResult, error) {
	var firstErr error
	for _, server := range servers {
		res, err := rs.readAt(ctx, r, resourceAt{server, r.Params.URI}, opt)
		if !isNotFound(err) {
			return res, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if firstErr == nil {
		return serverResult{}, r.notFound(r.Params.URI)
	}
	return serverResult{}, firstErr
}

// isNotFound takes both eras' codes, since many legacy servers use the modern one.
func isNotFound(err error) bool {
	return hasCode(err, wire.CodeLegacyNotFound) || hasCode(err, wire.CodeInvalidParams)
}

const notFoundMessage = "Resource not found"

// isOwnNotFound reports whether err is from [request.notFound].
func isOwnNotFound(err error) bool {
	own, ok := errors.AsType[*wire.Error](err)
	return ok && own.Message == notFoundMessage
}

func (r *request) notFound(uri string) *wire.Error {
	return &wire.Error{Code: r.notFoundCode(), Message: notFoundMessage, Data: serve.Encode(map[string]string{"uri": uri})}
}

func (r *request) notFoundCode() int64 {
	if r.Modern {
		return wire.CodeInvalidParams
	}
	return wire.CodeLegacyNotFound
}
