package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/folders"
)

// holds reports whether path is folder or lies in it. Both are clean and absolute.
func holds(folder, path string) bool {
	return folder == "/" || path == folder || strings.HasPrefix(path, folder+"/")
}

func overlap(a, b string) bool { return holds(a, b) || holds(b, a) }

func anyHolds(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(folder string) bool { return holds(folder, path) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func realPath(path string) string {
	target, _ := follow(path)
	return target
}

// follow returns where a path leads, and where each link on the way lies.
// Unlike filepath.EvalSymlinks, it goes on past a part that does not exist.
func follow(path string) (target string, links []string) {
	const maxLinks = 40 // as in the kernel
	path, _ = filepath.Abs(path)
	target = "/"
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(target, rest[0])
		rest = rest[1:]
		text, err := os.Readlink(next)
		if err != nil || len(links) == maxLinks {
			target = next
			continue
		}
		links = append(links, next)
		rest = append(strings.Split(text, "/"), rest...)
		if filepath.IsAbs(text) {
			target = "/"
		}
	}
	return target, links
}

// places are the folders that a sandbox keeps from a child, without links.
type places struct {
	homes []string
	temps []string
	// private hold our tokens, sockets and listings, and the caches of other sandboxes.
	private []string
}

// findPlaces asks both environments, since a daemon's may differ from that of the client that it starts a child for.
func findPlaces(lookup func(string) (string, bool), private []string) places {
	values := func(name string) (found []string) {
		childs, _ := lookup(name)
		for _, value := range slices.Compact([]string{os.Getenv(name), childs}) {
			if filepath.IsAbs(value) {
				found = append(found, value)
			}
		}
		return found
	}
	p := places{homes: values("HOME"), temps: append(values("TMPDIR"), "/tmp", "/var/tmp"), private: slices.Clone(private)}
	add := func(bases []string, names ...string) {
		for _, base := range bases {
			p.private = append(p.private, filepath.Join(base, filepath.Join(names...)))
		}
	}
	add(p.homes, ".config", folders.Own, folders.Tokens)
	add(values("XDG_CONFIG_HOME"), folders.Own, folders.Tokens)
	add(p.homes, folders.InHome)
	add(append(values("XDG_RUNTIME_DIR"), usualRuntimeDir()), folders.Own)
	add(p.homes, ".cache", folders.Own)
	add(values("XDG_CACHE_HOME"), folders.Own)
	for _, list := range [][]string{p.homes, p.temps, p.private} {
		for i, path := range list {
			list[i] = realPath(path)
		}
	}
	return p
}

// usualRuntimeDir may have a daemon's socket although an editor has not passed XDG_RUNTIME_DIR on.
func usualRuntimeDir() string { return "/run/user/" + strconv.Itoa(os.Getuid()) }

// privateAt returns a private folder that a grant of path would open, or "".
func (p places) privateAt(path string) string {
	for _, private := range p.private {
		if overlap(path, private) {
			return private
		}
	}
	return ""
}

// tooWide reports whether path holds more than a program's own files can be.
func (p places) tooWide(path string) bool {
	isHeld := func(folder string) bool { return holds(path, folder) }
	return slices.ContainsFunc(p.homes, isHeld) || slices.ContainsFunc(p.temps, isHeld) || p.privateAt(path) != ""
}
