package gateway

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
)

const (
	// maxRootsSessions bounds the sets of roots that one user's modern clients over HTTP have in use.
	maxRootsSessions = 256
	// rootsSessionLife is how long a session is kept after its last call, and with it the record of where it wrote.
	rootsSessionLife = 7 * 24 * time.Hour
	// At the limit, one that has had no call for rootsSessionIdle makes room.
	rootsSessionIdle = time.Hour
)

var errTooManyRoots = access.OverLimit("roots", "your clients have used %d different sets of roots within an hour, which is the limit", maxRootsSessions)

// rootsSessions gives each set of roots its own session, among one user's modern clients over HTTP.
//
// The first set gets [sessionlessWithRoots], which also serves the requests that cannot
// be asked for roots. So a lone client lists, subscribes and calls at one instance.
type rootsSessions struct {
	mu     sync.Mutex
	byUser map[string][]rootsSession // the longest unused first
}

type rootsSession struct {
	owner  commands.Owner
	roots  [sha256.Size]byte
	usedAt time.Time
}

func (s rootsSession) isFirst() bool { return s.owner.Session == sessionlessWithRoots }

// digestOfRoots goes by the URIs, as the runtime does when it compares roots.
func digestOfRoots(roots []*mcp.Root) [sha256.Size]byte {
	var uris []byte
	for _, root := range roots {
		uris = fmt.Appendf(uris, "%q", root.URI)
	}
	return sha256.Sum256(uris)
}

// ownerFor returns the session for a user's roots. The caller must end those that have made room for it.
func (rs *rootsSessions) ownerFor(user string, roots []*mcp.Root) (owner commands.Owner, displaced []commands.Owner, err error) {
	next := rootsSession{commands.Owner{User: user, Session: sessionlessWithRoots}, digestOfRoots(roots), time.Now()}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	sessions := rs.byUser[user]
	if i := slices.IndexFunc(sessions, func(s rootsSession) bool { return s.roots == next.roots }); i >= 0 {
		next.owner = sessions[i].owner
		sessions = slices.Delete(sessions, i, i+1)
	} else if slices.ContainsFunc(sessions, rootsSession.isFirst) {
		next.owner.Session += "-" + rand.Text() // never that of a session which is being ended
	}
	if len(sessions) >= maxRootsSessions {
		i := slices.IndexFunc(sessions, func(s rootsSession) bool { return !s.isFirst() })
		if time.Since(sessions[i].usedAt) < rootsSessionIdle {
			return owner, nil, errTooManyRoots
		}
		displaced = append(displaced, sessions[i].owner)
		sessions = slices.Delete(sessions, i, i+1)
	}
	if rs.byUser == nil {
		rs.byUser = map[string][]rootsSession{}
	}
	rs.byUser[user] = append(sessions, next)
	return next.owner, displaced, nil
}

// hasSeveral reports whether a request that names no roots could be for others than the first.
func (rs *rootsSessions) hasSeveral(user string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.ContainsFunc(rs.byUser[user], func(s rootsSession) bool { return !s.isFirst() })
}

// sweep returns the sessions that have expired, for the caller to end. A user's first is only freed for other roots.
func (rs *rootsSessions) sweep() (expired []commands.Owner) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for user, sessions := range rs.byUser {
		for len(sessions) > 0 && time.Since(sessions[0].usedAt) > rootsSessionLife {
			if !sessions[0].isFirst() {
				expired = append(expired, sessions[0].owner)
			}
			sessions = sessions[1:]
		}
		rs.byUser[user] = sessions
		if len(sessions) == 0 {
			delete(rs.byUser, user)
		}
	}
	return expired
}
