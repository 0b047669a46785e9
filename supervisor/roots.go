package supervisor

import (
	"cmp"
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

// rootSet is the roots that a server is offered. It never changes.
type rootSet struct {
	roots []*mcp.Root
}

// equal takes nil, which stands for the runtime's roots, as equal only to itself.
func (a *rootSet) equal(b *rootSet) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a == b || slices.EqualFunc(a.roots, b.roots, func(a, b *mcp.Root) bool { return a.URI == b.URI })
}

// offeredRoots returns the roots of the actor's instance.
func (a *actorCore) offeredRoots() []*mcp.Root {
	return cmp.Or(a.row.roots.Load(), a.rt.currentRoots.Load()).roots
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
			m.setRuntimeRoots(&rootSet{parsed})
		} else {
			m.setSessionRoots(s, &rootSet{parsed})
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
	if roots.equal(s.roots) {
		return
	}
	s.roots = roots
	for _, bd := range s.bindings {
		r := bd.row
		if r == nil || r.entry.sharing.shared {
			continue
		}
		if !r.canTakeRoots(bd) {
			m.moveOn(bd)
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
	return r.exclusive() || (len(r.bindings) == 1 && !r.first)
}
