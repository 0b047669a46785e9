package supervisor

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// A modern server asks a proxy's modern client for its roots directly, and the
// answer passes through as input. The rules for whose roots count hold for it too.

// withAllowedRoots returns input responses in which a client's roots are replaced, unless the job's server may have them.
func (j *job) withAllowedRoots(responses json.RawMessage) json.RawMessage {
	if len(responses) == 0 {
		return responses
	}
	roots, isImposed := j.imposedRoots()
	answers, err := jsonx.Members(responses)
	if !isImposed || err != nil || !slices.ContainsFunc(answers, namesRoots) {
		return responses
	}
	allowed := map[string]any{}
	for _, answer := range answers {
		allowed[answer.Key] = answer.Value
		if namesRoots(answer) {
			allowed[answer.Key] = mcp.ListRootsResult{Roots: append([]*mcp.Root{}, roots...)}
		}
	}
	encoded, _ := jsonx.Marshal(allowed) // if an answer is not JSON, none is sent
	return encoded
}

// namesRoots ignores case, as some servers' parsers do.
func namesRoots(answer jsonx.Member) bool {
	members, _ := jsonx.Members(answer.Value)
	return slices.ContainsFunc(members, func(m jsonx.Member) bool { return strings.EqualFold(m.Key, "roots") })
}

// imposedRoots returns the roots that the job's server gets in place of a declared client's, if it does.
func (j *job) imposedRoots() (roots []*mcp.Root, isImposed bool) {
	b := j.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	s, e := j.binding.session, j.actor.row.entry
	switch own := s.rootsAt(e); {
	case s.client == nil:
		return nil, false
	case own.isFromHost():
		return own.list(), true
	}
	roots = j.rt.currentRoots.Load().list()
	return roots, len(roots) > 0 || s.roots.isFromHost() || (s.client.Remote && !e.sharing.remote)
}
