package gateway

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const (
	completeMember = `"resultType":"complete"`
	// uncached keeps a modern client from sharing or reusing what depends on its profile.
	uncached = `"ttlMs":0,"cacheScope":"private"`
)

var (
	serverInfoMember = `"` + mcp.MetaKeyServerInfo + `":` + string(encode(implementation))
	comma            = []byte(",")
)

// own returns a result of the gateway's making, with the given members.
func (x *exchange) own(members ...[]byte) frame {
	head := "{"
	if x.modern() {
		head = `{` + completeMember + `,"_meta":{` + serverInfoMember + `}`
		if len(members) > 0 {
			head += ","
		}
	}
	return append(append(frame{[]byte(head)}, members...), closeBrace)
}

// list answers with all that items gives, on one page, once the servers have started.
func (s *Server) list(ctx context.Context, x *exchange, key string, items func() []json.RawMessage) (frame, error) {
	if x.params.Cursor != "" {
		return nil, invalidParams("invalid cursor: every list comes on one page")
	}
	if err := s.awaitStart(ctx); err != nil {
		return nil, err
	}
	head := `"` + key + `":[`
	if x.modern() {
		head = uncached + "," + head
	}
	members := frame{[]byte(head)}
	for i, item := range items() {
		if i > 0 {
			members = append(members, comma)
		}
		members = append(members, item)
	}
	return x.own(append(members, []byte("]"))...), ctx.Err()
}

// passed returns a server's result for the client. A modern one must be told its
// type, which a legacy server leaves out. A question is noted in x.
func (x *exchange) passed(raw json.RawMessage, kind string) frame {
	if kind == "input_required" {
		x.question = raw
	}
	if !x.modern() || kind != "" {
		return frame{raw}
	}
	return prepend(completeMember, raw)
}

// prepend puts members at the start of an object, without copying it.
func prepend(members string, object json.RawMessage) frame {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(object), []byte("{"))
	if !ok {
		return frame{object}
	}
	if bytes.TrimSpace(rest)[0] != '}' {
		members += ","
	}
	return frame{[]byte("{" + members), rest}
}

// resultType returns a result's type if the client is modern, and so can be
// given any other than "complete". It parses only what it cannot tell at a glance.
func (x *exchange) resultType(raw json.RawMessage) string {
	if !x.modern() {
		return ""
	}
	if bytes.HasPrefix(raw, []byte("{"+completeMember)) || bytes.HasSuffix(raw, []byte(","+completeMember+"}")) {
		return "complete"
	}
	// The search is quickest from a rare byte.
	const stem, tail = `"result`, `Type"`
	for at := 0; ; at += len(tail) {
		i := bytes.Index(raw[at:], []byte(tail))
		if i < 0 {
			return ""
		}
		if at += i; bytes.HasSuffix(raw[:at], []byte(stem)) {
			break
		}
	}
	var result struct {
		Type string `json:"resultType"`
	}
	_ = jsonx.Unmarshal(raw, &result) // a type that is no string is none
	return result.Type
}

// passedResource is passed for a resource, which a modern client must also be
// told how to cache. Behind a token, none is for a shared cache.
func (x *exchange) passedResource(raw json.RawMessage) frame {
	var result struct {
		Type  string          `json:"resultType"`
		TTL   json.RawMessage `json:"ttlMs"`
		Scope string          `json:"cacheScope"`
	}
	switch {
	case !x.modern() || jsonx.Unmarshal(raw, &result) != nil:
	case result.Type == "" && result.TTL == nil && result.Scope == "":
		return prepend(completeMember+","+uncached, raw)
	case result.Scope == "public" && x.rules.auth != nil:
		raw = withMember(raw, "cacheScope", []byte(`"private"`))
	}
	return x.passed(raw, result.Type)
}
