package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Parse reads one source with the default [Loader].
func Parse(source any) ([]Server, error) { return Loader{}.Load(source) }

// Loader reads and merges sources. Its zero value is ready to use.
type Loader struct {
	// Env looks up variables. It defaults to os.LookupEnv.
	Env func(name string) (string, bool)
	// Input resolves ${input:id}. One Load asks once for each id, and only for
	// servers that are enabled. Without it, such a server has a problem.
	Input func(Input) (string, error)
	// Dialect is the dialect of every source. By default each one's is detected.
	Dialect Dialect
	// InMemory names the registered in-memory servers. Each gets an entry, with
	// the settings that the sources give it but no command, URL, headers or OAuth.
	InMemory []string
	// Project is the folder that the caller works in. The servers of user-level
	// files run there, and it is their ${workspaceFolder} and that of sources that
	// are no files. It also picks the project of Claude Code's ~/.claude.json.
	// It defaults to the working directory.
	Project string
	// OnRead is called with the absolute path of each file that a load reads or
	// looks for, just before it does: the sources, the files that they include,
	// and those that a host keeps beside them. A path may come more than once.
	OnRead func(path string)
}

// Input describes a value that a file wants a person to give.
type Input struct {
	ID, Description, Default string
	// Password asks that the answer not be shown.
	Password bool
	// Options, if there are any, are the answers to pick from.
	Options []string
}

// Load returns the servers of the sources, sorted by name. A source is a path
// (string), the text of a file ([]byte), a Server, []Server, map[string]Server,
// or a map[string]any in the shape of a file. Only paths and text have their
// variables expanded; Go values are literal, and are copied.
//
// A later entry replaces an earlier one of the same name, unless it has neither
// a command nor a URL: then it changes only the keys that it holds.
//
// Load fails if a source cannot be read or parsed. Whatever is wrong with one
// entry goes in that server's Problems.
func (l Loader) Load(sources ...any) ([]Server, error) {
	s, err := l.begin()
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if err := s.merge(source); err != nil {
			return nil, err
		}
	}
	if err := s.readProjectSwitches(); err != nil {
		return nil, err
	}
	servers := make([]Server, 0, len(s.stacks))
	for _, name := range slices.Sorted(maps.Keys(s.stacks)) {
		servers = append(servers, s.build(name))
	}
	return servers, nil
}

// A session is the state of one Load.
type session struct {
	loader   Loader
	inMemory map[string]bool
	docs     []*document
	stacks   map[string]stack
	switches switches

	user   userFolders
	caller func() string // callerFolder, worked out once

	answers, files memo
	expanded       int
}

// A stack is all that counts for one name: a Go value or an entry that defines
// the server, and the entries that amend it.
type stack struct {
	value   *Server
	entries []*entry
	// bounds are tool filters of earlier entries, which hold whatever later ones say.
	bounds []setting
}

// push returns the stack with e on top.
func (st stack) push(e *entry) stack {
	if e.doc.dialect.filtersAddUp && len(st.entries) > 0 {
		below := st.entries[len(st.entries)-1]
		for _, at := range below.settings {
			if below.doc.dialect.filtersAddUp && (at.key.sets("allowTools") || at.key.sets("denyTools")) {
				st.bounds = append(st.bounds, at)
			}
		}
	} else if e.defines {
		st.bounds = nil
	}
	if e.defines {
		st.value, st.entries = nil, nil
	}
	st.entries = append(st.entries, e)
	return st
}

// A memo remembers outcomes, failures included.
type memo map[string]outcome

type outcome struct {
	value string
	err   error
}

func (m memo) get(key string, compute func() (string, error)) (string, error) {
	o, ok := m[key]
	if !ok {
		o.value, o.err = compute()
		m[key] = o
	}
	return o.value, o.err
}

func (l Loader) begin() (*session, error) {
	if l.Dialect != "" && findDialect(func(c *dialect) bool { return c.name == l.Dialect }) == nil {
		return nil, fmt.Errorf("config: unknown dialect %q", l.Dialect)
	}
	if l.Env == nil {
		l.Env = os.LookupEnv
	}
	if abs, err := filepath.Abs(l.Project); err == nil { // a daemon's working directory may be gone
		l.Project = abs
	}
	s := &session{
		loader: l, inMemory: map[string]bool{}, stacks: map[string]stack{}, answers: memo{}, files: memo{},
		switches: newSwitches(), user: findUserFolders(l.Env),
	}
	s.caller = sync.OnceValue(s.callerFolder)
	for _, name := range l.InMemory {
		s.inMemory[name], s.stacks[name] = true, stack{}
	}
	return s, nil
}

// announce tells OnRead of a file that is about to be read.
func (s *session) announce(path string) {
	if s.loader.OnRead == nil {
		return
	}
	if abs, err := filepath.Abs(path); err == nil {
		s.loader.OnRead(abs)
	}
}

// goServers returns the servers of a source that is made of Server values.
func goServers(source any) (servers []Server, ok bool) {
	switch v := source.(type) {
	case Server:
		return []Server{v}, true
	case []Server:
		return v, true
	case map[string]Server:
		for name, server := range v {
			server.Name = name
			servers = append(servers, server)
		}
		return servers, true
	}
	return nil, false
}

func (s *session) merge(source any) error {
	if servers, ok := goServers(source); ok {
		for _, server := range servers {
			if strings.TrimSpace(server.Name) == "" {
				return errors.New("config: a server has no name")
			}
			s.stacks[server.Name] = stack{value: &server}
		}
		return nil
	}
	d, err := s.open(source)
	if err != nil {
		return err
	}
	if err := d.findEntries(s.loader.Project); err != nil {
		return d.blame(err)
	}
	d.detect(s.loader.Dialect)
	d.findInputs()
	if err := s.readRestrictions(d); err != nil {
		return d.blame(err)
	}
	if err := s.readSideFiles(d); err != nil {
		return err
	}
	s.docs = append(s.docs, d)
	for _, e := range d.entries {
		st, known := s.stacks[e.name]
		if e.tentative && (!known || e.foreign) {
			continue
		}
		e.userLevel = d.userLevel
		if e.project != d.project { // one of the projects in ~/.claude.json
			e.userLevel = s.user.exposedBy(e.project)
		}
		s.stacks[e.name] = st.push(e)
	}
	for _, name := range d.strays {
		s.noteStray(d, name)
	}
	return nil
}

// noteStray warns on the server of that name, or else on a disabled one.
func (s *session) noteStray(d *document, name string) {
	st, known := s.stacks[name]
	e := &entry{doc: d, name: name, value: object{}}
	if !known {
		e.value = object{"disabled": true}
	}
	e.flatten()
	e.warnings = []string{`an entry of this name stands at the top level, and is ignored: move it in with the other servers`}
	st.entries = append(st.entries, e)
	s.stacks[name] = st
}

// readProjectSwitches takes what ~/.claude.json says about the project in use,
// and about the project of each other file.
func (s *session) readProjectSwitches() error {
	for _, d := range s.docs {
		for _, other := range s.docs {
			dir := other.project
			if other == d {
				dir = s.loader.Project
			}
			_, settings := d.projectSettings(dir)
			if err := s.switches.readLists(settings); err != nil {
				return d.blame(err)
			}
		}
	}
	return nil
}
