//go:build interop && unix

package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestServers(t *testing.T) {
	h := newWorld(t).spawn(t, supervisor.MCP().RequireAll())
	wantEqual(t, len(h.Statuses()), len(servers))

	for _, s := range servers {
		t.Run(s.name, func(t *testing.T) {
			status := h.status(s.name)
			wantEqual(t, status.State, commands.Connected)
			wantEqual(t, status.Transport, s.transport)
			wantEqual(t, status.Protocol, s.protocol)
			wantEqual(t, status.PID != 0, s.transport == config.Stdio)
			wantEqual(t, len(status.Warnings), 0)
			wantOne(t, h.Tools(), func(tool commands.Tool) bool {
				return tool.Name == s.name+"__"+s.probe && tool.Server == s.name && tool.OriginalName == s.probe
			})
			wantText(t, h.call(t, s.name+"__"+s.probe, s.args), s.want)

			kind, _, _ := strings.Cut(s.name, "-")
			for name, test := range features[kind] {
				t.Run(name, func(t *testing.T) { test(t, h, s.name) })
			}
			wantEqual(t, h.status(s.name).Restarts, 0)
		})
	}
}

var features = map[string]map[string]feature{
	"everything": everythingFeatures,
	"modern":     modernFeatures,
	"files": {"write and read": func(t *testing.T, h host, _ string) {
		path, content := filepath.Join(h.workspace, "notes.txt"), strings.Repeat("Grüße, 世界\n", 100_000)
		h.call(t, "files__write_file", fmt.Sprintf(`{"path":%q,"content":%q}`, path, content))
		if string(must(os.ReadFile(path))) != content {
			t.Error("the file differs from what was written")
		}
		if h.call(t, "files__read_text_file", fmt.Sprintf(`{"path":%q}`, path)) != content {
			t.Error("the file differs from what was read")
		}
	}, "a tool's failure is a result": func(t *testing.T, h host, _ string) {
		res, err := h.begin(t, "files__read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(h.workspace, "absent"))).Wait()
		check(t, err)
		wantEqual(t, res.IsError, true)
		wantText(t, res.Text(), "ENOENT")
	}, "roots": roots("list_allowed_directories")},
	"memory": {"remembers": func(t *testing.T, h host, _ string) {
		h.call(t, "memory__create_entities", entity)
		wantText(t, h.call(t, "memory__search_nodes", `{"query":"gopher"}`), "digs tunnels")
	}},
	"thinking": {"keeps its state between calls": func(t *testing.T, h host, _ string) {
		second := `{"thought":"two","thoughtNumber":2,"totalThoughts":2,"nextThoughtNeeded":false}`
		wantText(t, h.call(t, "thinking__sequentialthinking", second), `"thoughtHistoryLength": 2`)
	}},
}

const entity = `{"entities":[{"name":"gopher","entityType":"animal","observations":["digs tunnels"]}]}`
