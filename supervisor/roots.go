package supervisor

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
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

func (m *manager) setRoots(c *commands.SetRoots) error {
	if m.rt.roots == nil {
		return errors.New("roots were not declared to the servers: call WithRoots on the builder")
	}
	roots, err := parseRoots(c.Roots)
	if err != nil {
		return err
	}
	m.rt.currentRoots.Store(&roots)
	for _, a := range m.actors {
		a.send(rootsChangedMsg{})
	}
	c.Resolve(struct{}{}, nil)
	return nil
}
