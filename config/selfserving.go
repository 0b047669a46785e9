package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const selfServing = "the entry runs mcpvisor on the file that it is in, and so would start itself: " +
	"move the servers to a file of their own, and name that one"

// servesOwnFile reports whether an entry runs `mcpvisor serve` or `mcpvisor connect` on its own file.
// That happens when an editor's one entry is put beside the servers that it is meant to replace.
// Each serve would start another without end, and connect would list every tool twice.
func (s Server) servesOwnFile() bool {
	program := strings.TrimSuffix(filepath.Base(s.Command), ".exe")
	serves := slices.Contains(s.Args, "serve") || slices.Contains(s.Args, "connect")
	if program != "mcpvisor" || !serves {
		return false
	}
	// With --server, only the named entry is started.
	if named := flagValues(s.Args, "--server"); len(named) > 0 && !slices.Contains(named, s.Name) {
		return false
	}
	own, err := os.Stat(s.Source)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(flagValues(s.Args, "-c", "--config"), func(path string) bool {
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.Cwd, path)
		}
		served, err := os.Stat(path)
		return err == nil && os.SameFile(own, served)
	})
}

// flagValues returns each value that args give a flag, as in "-c x" or "--config=x".
func flagValues(args []string, names ...string) (values []string) {
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case hasValue:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}
