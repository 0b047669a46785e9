package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A document is one decoded file, or its equal in bytes or Go values.
type document struct {
	path    string // as given; empty unless it is a file
	abs     string
	project string // what relative paths start from; empty unless it is a file
	literal bool   // it came from Go values, so nothing is expanded
	// userLevel marks a file that speaks for every folder that its user works in.
	userLevel bool

	format  format
	root    object
	order   map[string][]string   // the keys under "tools" and "permission", as the file orders them
	repeats map[string][][]string // the first few paths of repeated keys, by top-level key
	// anchored holds the top-level keys of a YAML file whose values are there to be used elsewhere.
	anchored map[string]bool

	dialect *dialect
	guessed bool // only telltale keys speak for the dialect
	entries []*entry
	strays  []string // the names of servers that stand beside the wrapper
	inputs  map[string]Input
}

// open decodes a source that is a path, bytes or a map.
func (s *session) open(source any) (*document, error) {
	d := &document{}
	var err error
	switch source := source.(type) {
	case string:
		s.announce(source)
		err = d.read(source)
		d.userLevel = s.user.own(d)
	case []byte:
		err = d.decode(source)
	case map[string]any:
		d.literal = true
		if holdsServers(source, 2) {
			err = errors.New("a map[string]any cannot hold Server values: pass them as a source of their own")
		} else if source != nil {
			err = d.decodeValue(source)
		}
	default:
		err = fmt.Errorf("a source is a path, []byte, Server, []Server, map[string]Server or map[string]any, not %T", source)
	}
	if err != nil {
		return nil, d.blame(err)
	}
	return d, nil
}

func holdsServers(members object, depth int) bool {
	for _, value := range members {
		nested, _ := value.(object)
		if _, is := goServers(value); is || depth > 1 && holdsServers(nested, depth-1) {
			return true
		}
	}
	return false
}

func (d *document) read(path string) error {
	if strings.ContainsAny(path, "\"\n") && !exists(path) {
		return errors.New("a string names a file: pass the text itself as []byte") // and the error of Open would quote it
	}
	data, err := readFile(path, maxFileBytes)
	if err != nil {
		return err
	}
	d.path = path
	if d.abs, err = filepath.Abs(path); err != nil {
		return err
	}
	d.project = projectOf(d.abs)
	return d.decode(data)
}

// blame names the document in err.
func (d *document) blame(err error) error {
	if syntax, ok := errors.AsType[*SyntaxError](err); ok {
		syntax.File = cmp.Or(syntax.File, d.path)
		return syntax
	}
	return fmt.Errorf("%s: %w", cmp.Or(d.path, "config"), err)
}

// setMember sets the member at the end of path, and notes what a map forgets: repeats and order.
func (d *document) setMember(members object, path []string, value any) {
	name := path[len(path)-1]
	_, repeated := members[name]
	members[name] = value
	switch top := path[0]; {
	case repeated:
		d.noteRepeat(path)
	case len(path) == 2 && (top == "tools" || top == "permission"):
		if d.order == nil {
			d.order = map[string][]string{}
		}
		d.order[top] = append(d.order[top], name)
	}
}

func (d *document) noteRepeat(path []string) {
	if d.repeats == nil {
		d.repeats = map[string][][]string{}
	}
	if top := path[0]; len(d.repeats[top]) < maxMessages && !isComment(path[len(path)-1]) {
		d.repeats[top] = append(d.repeats[top], slices.Clone(path))
	}
}

func isComment(name string) bool {
	return strings.HasPrefix(name, "//") || strings.HasPrefix(name, "#") || strings.HasPrefix(name, "_comment") || name == "$comment" || name == "comment"
}
