package gateway

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// uncachedMembers keep a modern client from sharing or reusing what depends on its profile.
const uncachedMembers = `"ttlMs":0,"cacheScope":"private"`

var (
	gatewayMembers = membersNaming(gatewayInfo)
	comma          = []byte(",")
)

func membersNaming(serverInfo json.RawMessage) string {
	return wire.CompleteMember + `,"_meta":{"` + wire.MetaServerInfo + `":` + string(serverInfo) + `}`
}

// ownMembers begin each result that the gateway makes for a modern client.
func (r *request) ownMembers() string {
	if r.Server == "" {
		return gatewayMembers
	}
	return membersNaming(r.serverInfo())
}

// ownResult returns a result of the gateway's making, with the fields of a struct.
func (r *request) ownResult(fields any) serve.Result {
	if r.Modern {
		return prepend(r.ownMembers(), serve.Encode(fields))
	}
	return serve.Result{serve.Encode(fields)}
}

func (r *request) emptyResult() serve.Result { return r.ownResult(struct{}{}) }

// listResult answers with all that items gives, on one page, once await has returned.
func (r *request) listResult(ctx context.Context, await func(context.Context, *request) error, key string, items func() []json.RawMessage) (serve.Result, error) {
	if r.Params.Cursor != "" {
		return nil, serve.InvalidParams("invalid cursor: every list comes on one page")
	}
	if err := await(ctx, r); err != nil {
		return nil, err
	}
	head := `"` + key + `":[`
	if r.Modern {
		head = r.ownMembers() + "," + uncachedMembers + "," + head
	}
	result := serve.Result{[]byte("{" + head)}
	for i, item := range items() {
		if i > 0 {
			result = append(result, comma)
		}
		result = append(result, item)
	}
	return append(result, []byte("]}")), ctx.Err()
}

// serverResult is a server's result, in its own bytes.
type serverResult struct {
	raw json.RawMessage
	// resultType is read only for a modern client, since no other is given any type but "complete".
	resultType string
}

func (r *request) serverResult(raw json.RawMessage) serverResult {
	if !r.Modern {
		return serverResult{raw: raw}
	}
	return serverResult{raw, wire.ResultType(raw)}
}

// passOn returns a server's result for the client. A modern one must be told its type, which a legacy server leaves out.
func (r *request) passOn(res serverResult) serve.Result {
	if r.Modern && res.resultType == "" {
		return prepend(wire.CompleteMember, res.raw)
	}
	return serve.Result{res.raw}
}

// passOnResource is passOn for a resource, which a modern client must also be
// told how to cache. Behind a token, none is for a shared cache.
func (r *request) passOnResource(res serverResult) serve.Result {
	if !r.Modern {
		return r.passOn(res)
	}
	hints := jsonx.Lenient[struct {
		TTL   json.RawMessage `json:"ttlMs"`
		Scope string          `json:"cacheScope"`
	}](res.raw)
	if res.resultType == "" && hints.TTL == nil && hints.Scope == "" {
		return prepend(wire.CompleteMember+","+uncachedMembers, res.raw)
	}
	if hints.Scope == "public" && r.config.policy.Auth != nil {
		res.raw = jsonx.WithMember(res.raw, "cacheScope", jsonx.Quote("private"))
	}
	return r.passOn(res)
}

// prepend puts members at the start of an object, without copying it.
func prepend(members string, object json.RawMessage) serve.Result {
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(object), []byte("{"))
	if !isObject {
		return serve.Result{object}
	}
	if isEmpty := bytes.TrimSpace(rest)[0] == '}'; isEmpty {
		return serve.Result{[]byte("{" + members), rest}
	}
	return serve.Result{[]byte("{" + members + ","), rest}
}
