package supervisor

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
)

func parseRoots(roots []string) ([]*mcp.Root, error) {
	parsed := make([]*mcp.Root, len(roots))
	for i, root := range roots {
		if strings.HasPrefix(root, "file://") {
			parsed[i] = &mcp.Root{URI: root}
			continue
		}
		if root == "" || strings.Contains(root, "://") {
			return nil, fmt.Errorf("root %q is neither a path nor a file URL", root)
		}
		path, err := filepath.Abs(root)
		if err != nil {
			return nil, fmt.Errorf("root %q: %w", root, err)
		}
		// A Windows path needs a slash before its drive letter.
		uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
		parsed[i] = &mcp.Root{URI: uri.String(), Name: filepath.Base(path)}
	}
	return parsed, nil
}

// rootSet is the roots that a server is offered. Once they are known, they never change.
type rootSet struct {
	roots []*mcp.Root
	// awaited is nil, or is closed when a client has told its roots.
	awaited chan struct{}
	// fromClient says that a declared client has named them, and not the host.
	fromClient bool
}

func (a *rootSet) isFromHost() bool { return a != nil && !a.fromClient }

func (a *rootSet) isKnown() bool {
	if a.awaited == nil {
		return true
	}
	select {
	case <-a.awaited:
		return true
	default:
		return false
	}
}

// list returns none if a is nil or not known.
func (a *rootSet) list() []*mcp.Root {
	if a == nil || !a.isKnown() {
		return nil
	}
	return a.roots
}

// equal reports whether two sets have the same URIs. A nil set stands for the runtime's roots,
// and equals only nil. A set that its client has not told yet equals only itself.
func (a *rootSet) equal(b *rootSet) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return a.isKnown() && b.isKnown() && slices.EqualFunc(a.roots, b.roots, func(a, b *mcp.Root) bool { return a.URI == b.URI })
}

// rootsAt returns the session's roots for an entry, or nil if that gets the runtime's. The caller holds the lock.
func (s *session) rootsAt(e *entry) *rootSet {
	withheld := s.client != nil && s.client.Remote && !e.sharing.remote && !s.roots.isFromHost()
	if e.sharing.shared || withheld {
		return nil
	}
	return s.roots
}

// takeClientRoots applies the roots that a session's client has declared, which are nil until it has told them.
func (m *manager) takeClientRoots(s *session, roots []*mcp.Root) {
	switch {
	case s.roots.isFromHost(): // they may be what confines the session
	case s.roots == nil && roots == nil:
		m.setSessionRoots(s, &rootSet{awaited: make(chan struct{}), fromClient: true})
	case roots == nil:
	case s.roots == nil || s.roots.isKnown():
		m.setSessionRoots(s, &rootSet{roots: roots, fromClient: true})
	default: // to learn them is no change, and so claims no instance
		s.roots.roots = roots
		close(s.roots.awaited)
		for _, bd := range s.bindings {
			if bd.row != nil {
				m.sendLater(bd.row.actor, rootsChangedMsg{onlyIfMissed: true})
			}
		}
	}
}

func (m *manager) setRoots(c *commands.SetRoots) error {
	if m.rt.roots == nil {
		return errors.New("roots were not declared to the servers: call WithRoots on the builder")
	}
	parsed, err := parseRoots(c.Roots)
	if err != nil {
		return err
	}
	m.change(func(b *board) {
		if s := b.openSession(commands.OwnerOf(c.Context())); s.isPlain() {
			m.setRuntimeRoots(&rootSet{roots: parsed})
		} else {
			m.setSessionRoots(s, &rootSet{roots: parsed})
		}
	})
	c.Resolve(struct{}{}, nil)
	return nil
}

func (m *manager) setRuntimeRoots(roots *rootSet) {
	m.rt.currentRoots.Store(roots)
	for _, e := range m.board.entries {
		for _, r := range e.rows {
			if r.roots.Load() == nil {
				m.sendLater(r.actor, rootsChangedMsg{})
			}
		}
	}
}

// setSessionRoots claims the session's instances as a write does, and passes the roots
// on. From an instance that it cannot have to itself, the session moves to another.
func (m *manager) setSessionRoots(s *session, roots *rootSet) {
	if roots.equal(s.roots) && roots.fromClient == s.roots.fromClient {
		return
	}
	s.roots = roots
	for _, bd := range s.bindings {
		r := bd.row
		if r == nil || s.rootsAt(r.entry) == nil {
			continue
		}
		if !r.canTakeRoots(bd) {
			m.moveOn(bd, commands.EndedBySession)
			continue
		}
		if r.exclusive() {
			m.claim(r, s)
		}
		r.roots.Store(roots)
		m.sendLater(r.actor, rootsChangedMsg{})
	}
	m.board.version.Add(1)
	for _, e := range m.board.entries {
		m.board.refresh(e, s.user)
	}
}

// canTakeRoots reports whether a row's roots can change for one session, with no other seeing that.
func (r *row) canTakeRoots(bd *binding) bool {
	s := bd.session
	switch {
	case r.user.Load() != s.user:
		return false
	case r.exclusive() && r.writer.Load() != nil:
		return r.writer.Load() == s
	case r.worksForOthers(bd):
		return false
	}
	return r.exclusive() || (len(r.bindings) == 1 && !r.outlivesSessions())
}
