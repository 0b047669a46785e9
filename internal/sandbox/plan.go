package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The versions of Landlock that first bound each thing.
const (
	abiRefer       = 2 // Linux 5.19: moving files between folders
	abiTruncate    = 3 // 6.2
	abiDeviceIoctl = 5 // 6.10
	abiScopes      = 6 // 6.12: signals and abstract sockets
	abiSocketPaths = 9
)

// plan returns all that the child may reach.
func (b *Box) plan(rules Rules, program Program) ([]grant, error) {
	places := findPlaces(program.Lookup, rules.Private)
	grants, writable, err := b.namedGrants(rules, program.Dir, places, []string{b.temp, b.cache})
	if err != nil {
		return nil, err
	}
	for _, g := range systemGrants() {
		if private := places.privateAt(g.path); private != "" && exists(private) {
			return nil, refuse("mcpvisor's own folder %s lies in %s, which every sandbox may read: move it", private, g.path)
		}
		grants = append(grants, g)
	}
	for _, path := range programFiles(program, places, writable) {
		grants = append(grants, grant{path: path})
	}
	return grants, checkDenials(grants, rules, program.Dir)
}

// namedGrants opens the child's own folders and the paths of the rules. It also returns those that can be written.
func (b *Box) namedGrants(rules Rules, dir string, places places, own []string) (grants []grant, writable []string, err error) {
	for _, folder := range own {
		grants = append(grants, grant{folder, true})
	}
	writable = slices.Clone(own)
	for _, path := range rules.Write {
		writable = append(writable, realPath(absolute(dir, path)))
	}
	for i, path := range slices.Concat(rules.Write, rules.Read) {
		named := grant{absolute(dir, path), i < len(rules.Write)}
		target, err := b.checkNamed(named, writable, places)
		if err != nil {
			return nil, nil, err
		}
		grants = append(grants, grant{target, named.write})
	}
	return grants, writable, nil
}

func checkDenials(grants []grant, rules Rules, dir string) error {
	if err := checkDenied(grants, rules.DenyRead, dir, "read"); err != nil {
		return err
	}
	written := slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return !g.write })
	return checkDenied(written, rules.DenyWrite, dir, "write")
}

// checkNamed returns where a path of the rules leads, if it may be granted.
func (b *Box) checkNamed(named grant, writable []string, places places) (string, error) {
	target, links := follow(named.path)
	if private := places.privateAt(target); private != "" {
		return "", refuse("%s would open %s, where mcpvisor keeps its tokens, sockets or caches: name narrower folders", named.path, private)
	}
	for _, link := range links {
		// The child may have made this link at an earlier start, to be granted its target at this one.
		leadsOutOf := func(folder string) bool { return holds(folder, link) && (!holds(folder, target) || folder == target) }
		if slices.ContainsFunc(writable, leadsOutOf) {
			return "", refuse("%s goes through the link %s, which the server can change: name the folder that is meant", named.path, link)
		}
	}
	info, err := os.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", refuse("%s does not exist: create it, or name its folder", named.path)
	case err != nil:
		return "", refuse("%w", err)
	case info.Mode()&fs.ModeSocket == 0:
	case !named.write:
		return "", refuse(`%s is a socket: name it under "write"`, named.path)
	case b.abi < abiSocketPaths:
		return "", refuse("allowing the socket %s needs Landlock ABI %d, and this kernel has %d", named.path, abiSocketPaths, b.abi)
	}
	return target, nil
}

// checkDenied refuses what Landlock cannot express: a hole in a folder that is granted.
func checkDenied(grants []grant, denied []string, dir, verb string) error {
	for _, pattern := range denied {
		path := absolute(dir, pattern)
		if i := strings.IndexAny(path, "*?[{"); i >= 0 {
			path = filepath.Dir(path[:i+1]) // all that it can match lies here
		}
		path = realPath(path)
		for _, g := range grants {
			if overlap(g.path, path) {
				return refuse("the server may %s %s, and %s cannot be denied beside that: allow narrower folders", verb, g.path, pattern)
			}
		}
	}
	return nil
}
