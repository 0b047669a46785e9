package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// enablementFile is where Gemini keeps the servers that `gemini mcp disable` switched off.
const enablementFile = "mcp-server-enablement.json"

// readSideFiles takes the restrictions in the files that d's host reads beside it.
// Only what they forbid counts: a server in one of them is not started.
func (s *session) readSideFiles(d *document) error {
	if d.guessed || d.abs == "" {
		return nil
	}
	for _, path := range slices.Compact(s.sideFiles(d)) {
		s.announce(path)
		if !isVisibleFile(path) {
			continue
		}
		side, err := s.open(path)
		if errors.Is(err, errEmpty) {
			continue
		}
		if err != nil {
			return err
		}
		side.dialect = d.dialect
		if err := s.readRestrictions(side); err != nil {
			return side.blame(err)
		}
	}
	return nil
}

// isVisibleFile is false also where a folder cannot be entered, as is usual for
// the home folder of a service. Such a folder holds no rules of this user.
func isVisibleFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (s *session) sideFiles(d *document) (paths []string) {
	add := func(folder string, file ...string) {
		if folder != "" {
			paths = append(paths, filepath.Join(folder, filepath.Join(file...)))
		}
	}
	home := ""
	if len(s.user.homes) > 0 {
		home = s.user.homes[0]
	}
	switch d.dialect.name {
	case Gemini:
		add(filepath.Dir(d.abs), enablementFile)
		if geminiHome, _ := s.loader.Env("GEMINI_CLI_HOME"); geminiHome != "" {
			home = geminiHome
		}
		add(home, ".gemini", enablementFile)
	case ClaudeCode:
		project := d.project
		if d.userLevel {
			project = s.caller()
		}
		add(project, ".claude", "settings.json")
		add(project, ".claude", "settings.local.json")
		if folder, _ := s.loader.Env("CLAUDE_CONFIG_DIR"); folder != "" {
			add(folder, "settings.json")
		} else {
			add(home, ".claude", "settings.json")
		}
	}
	return paths
}
