package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/folders"
)

// files returns the config files of this run. One that merely lies in the
// working folder may be a stranger's, so it is suggested and never used.
func (a *app) files() ([]string, error) {
	if len(a.configs) > 0 {
		return a.configs, nil
	}
	listed := keep(filepath.SplitList(os.Getenv("MCPVISOR_CONFIG")), func(path string) bool { return path != "" })
	if len(listed) > 0 {
		return listed, nil
	}
	next := []string{"Name one with -c FILE or $MCPVISOR_CONFIG."}
	if own := ownPath(os.UserConfigDir, "mcp.json"); own != "" {
		if _, err := os.Stat(own); !errors.Is(err, fs.ErrNotExist) {
			return []string{own}, nil
		}
		next[0] = "Name one with -c FILE or $MCPVISOR_CONFIG, or create " + own + "."
	}
	if found := nearbyFiles(); len(found) > 0 {
		next = append(next, "These files were found, and not used:")
		typed := strings.Join(collect(os.Args[1:], shellQuote), " ")
		for _, path := range found {
			next = append(next, "  mcpvisor -c "+shellQuote(path)+" "+typed)
		}
	} else {
		next = append(next, `It looks like this: {"mcpServers": {"memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}}}`)
	}
	return nil, misuse(errors.New("no config file"), next...)
}

// ownPath is a path in mcpvisor's part of one of the user's folders, or "" if there is no such folder.
func ownPath(folder func() (string, error), name string) string {
	dir, err := folder()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, folders.Own, name)
}

// nearbyFiles returns the config files that other hosts keep for this folder and this user.
func nearbyFiles() []string {
	paths := []string{"mcp.json", ".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".roo/mcp.json",
		".gemini/settings.json", ".codex/config.toml", "opencode.json", "opencode.jsonc", "crush.json", ".crush.json",
		".kiro/settings/mcp.json", ".amazonq/mcp.json", ".junie/mcp/mcp.json", ".qwen/settings.json", "config/mcporter.json", "librechat.yaml"}
	under := func(folder func() (string, error), files ...string) {
		if dir, err := folder(); err == nil {
			paths = append(paths, collect(files, func(file string) string { return filepath.Join(dir, file) })...)
		}
	}
	under(os.UserHomeDir, ".claude.json", ".cursor/mcp.json", ".codex/config.toml", ".gemini/settings.json",
		".codeium/windsurf/mcp_config.json", ".config/opencode/opencode.json", ".config/zed/settings.json",
		".config/goose/config.yaml", ".continue/config.yaml", ".config/amp/settings.json", ".kiro/settings/mcp.json",
		".copilot/mcp-config.json", ".aws/amazonq/mcp.json", ".junie/mcp/mcp.json", ".qwen/settings.json", ".mcporter/mcporter.json")
	under(os.UserConfigDir, "Claude/claude_desktop_config.json", "Code/User/mcp.json")
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.IsDir()
	})
}

// selection picks the servers that a command needs.
type selection func(all []config.Server) ([]config.Server, error)

// load returns the selected servers. It asks only for the inputs that they use.
func (a *app) load(ctx context.Context, pick selection) ([]config.Server, error) {
	unanswered := false
	all, err := a.read(func(in config.Input) (string, error) {
		answer, err := presetInput(in)
		unanswered = unanswered || err != nil
		return answer, err
	})
	if err != nil {
		return nil, err
	}
	picked, err := pick(all)
	if err != nil || !unanswered || !a.canAsk() {
		return picked, err
	}

	// The config is read again with the other servers disabled, so that their inputs are not asked for.
	others := map[string]any{}
	for _, s := range all {
		if !slices.ContainsFunc(picked, func(p config.Server) bool { return p.Name == s.Name }) {
			others[s.Name] = map[string]any{"disabled": true}
		}
	}
	all, err = a.read(func(in config.Input) (string, error) {
		if answer, err := presetInput(in); err == nil || ctx.Err() != nil {
			return answer, err
		}
		return a.askInput(ctx, in)
	}, map[string]any{"mcpServers": others})
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return nil, err
	}
	return pick(all)
}

func (a *app) read(input func(config.Input) (string, error), overrides ...any) ([]config.Server, error) {
	files, err := a.files()
	if err != nil {
		return nil, err
	}
	sources := collect(files, func(path string) any { return path })
	servers, err := config.Loader{Input: input}.Load(append(sources, overrides...)...)
	if err != nil {
		return nil, misuse(err, "Mend the file, or name another with -c FILE.")
	}
	return servers, nil
}

// named selects the servers with these names, or all if there are none.
func (a *app) named(wanted ...string) selection {
	return func(all []config.Server) ([]config.Server, error) {
		known := collect(all, func(s config.Server) string { return s.Name })
		for _, name := range wanted {
			if !slices.Contains(known, name) {
				return nil, unknown("server", name, known, fmt.Sprintf("`%s` lists the servers.", a.commandLine("check")))
			}
		}
		return keep(all, func(s config.Server) bool { return len(wanted) == 0 || slices.Contains(wanted, s.Name) }), nil
	}
}

func keep[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !wanted(v) })
}
