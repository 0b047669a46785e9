package schema

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// An explanation is read by a model, so it stays short whatever the value was.
const (
	maxFaults     = 10
	maxFaultBytes = 600
	maxQuoted     = 60
	// maxExamined bounds the work of explaining.
	maxExamined = 1000
)

// explain turns the validator's tree of errors into one line. root may be nil.
func explain(err error, root *jsonschema.Schema) error {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	faults := newExplainer(root).faults(invalid)
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], "and more")
	}
	return &invalidError{text.Line(strings.Join(faults, "; ")), invalid, root}
}

// invalidError keeps what [FaultsByProperty] needs.
type invalidError struct {
	text string
	tree *jsonschema.ValidationError
	root *jsonschema.Schema
}

func (e *invalidError) Error() string { return e.text }

// FaultsByProperty returns what an error of Validate says of each member of the object, or nil.
func FaultsByProperty(err error) map[string]string {
	invalid, ok := errors.AsType[*invalidError](err)
	if !ok {
		return nil
	}
	byName, e := map[string]string{}, newExplainer(invalid.root)
	add := func(fault string, names ...string) {
		for _, name := range names {
			byName[name] = strings.TrimPrefix(byName[name]+"; "+text.Line(fault), "; ")
		}
	}
	var visit func(*jsonschema.ValidationError)
	visit = func(err *jsonschema.ValidationError) {
		if len(err.InstanceLocation) > 0 {
			name := err.InstanceLocation[0]
			for _, fault := range e.faults(err) {
				add(strings.TrimPrefix(fault, name+": "), name)
			}
			return
		}
		switch k := err.ErrorKind.(type) {
		case *kind.Required:
			add("it is required", k.Missing...)
		case *kind.DependentRequired:
			add("it is required with "+k.Prop, k.Missing...)
		case *kind.Dependency: // the same in older drafts
			add("it is required with "+k.Prop, k.Missing...)
		case *kind.AdditionalProperties:
			add("there is no such field", k.Properties...)
		default:
			for _, cause := range err.Causes {
				visit(cause)
			}
		}
	}
	visit(invalid.tree)
	return byName
}

func newExplainer(root *jsonschema.Schema) *explainer {
	e := &explainer{printer: message.NewPrinter(language.English), schemas: map[string]*jsonschema.Schema{}}
	for _, s := range reachable(root) {
		e.schemas[s.Location] = s
	}
	return e
}

type explainer struct {
	printer  *message.Printer
	schemas  map[string]*jsonschema.Schema // by location
	examined int
}

func (e *explainer) faults(err *jsonschema.ValidationError) []string {
	var own string
	switch err.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		own = e.alternatives(err)
	case *kind.PropertyNames, *kind.Contains, *kind.MinContains: // their causes would mislead
	default:
		var faults []string
		for _, cause := range err.Causes {
			if len(faults) > 0 && e.examined > maxExamined {
				break
			}
			faults = append(faults, e.faults(cause)...)
		}
		if len(faults) > 0 {
			slices.Sort(faults)
			return slices.Compact(faults)
		}
	}
	if own != "" {
		return []string{text.Cut(own, maxFaultBytes)}
	}
	e.examined++
	own = e.describe(err)
	if len(err.InstanceLocation) > 0 {
		own = text.Cut(strings.Join(err.InstanceLocation, "."), maxFaultBytes/3) + ": " + own
	}
	return []string{text.Cut(own, maxFaultBytes)}
}

// alternatives tells the branches of a union apart, since mending one is enough.
func (e *explainer) alternatives(err *jsonschema.ValidationError) string {
	var branches []string
	for _, cause := range err.Causes[:min(len(err.Causes), maxFaults)] {
		branches = append(branches, strings.Join(e.faults(cause), ", and "))
	}
	if branches = slices.Compact(branches); len(branches) > 1 {
		return "mend one of these: (" + strings.Join(branches, ") or (") + ")"
	}
	return strings.Join(branches, "")
}

func (e *explainer) describe(err *jsonschema.ValidationError) string {
	switch k := err.ErrorKind.(type) {
	case *kind.Minimum:
		return bound(k.Got, "at least", k.Want)
	case *kind.Maximum:
		return bound(k.Got, "at most", k.Want)
	case *kind.ExclusiveMinimum:
		return bound(k.Got, "more than", k.Want)
	case *kind.ExclusiveMaximum:
		return bound(k.Got, "less than", k.Want)
	case *kind.MultipleOf:
		return bound(k.Got, "a multiple of", k.Want)
	case *kind.Pattern:
		return fmt.Sprintf("%q does not match the pattern %s", text.Cut(k.Got, maxQuoted), k.Want)
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
		fault := "unknown property " + text.Cut(quoted(k.Properties), maxFaultBytes/3)
		if s := e.schemas[err.SchemaURL]; s != nil && len(s.Properties) > 0 {
			fault += " (known are " + quoted(slices.Sorted(maps.Keys(s.Properties))) + ")"
		}
		return fault
	default:
		return k.LocalizedString(e.printer)
	}
}

func quoted(names []string) string { return "'" + strings.Join(names, "', '") + "'" }

// bound is exact, where the validator's own words go through a float64.
func bound(got *big.Rat, relation string, want *big.Rat) string {
	decimal := func(n *big.Rat) string {
		digits, _ := n.FloatPrec()
		return text.Cut(n.FloatString(digits), maxQuoted)
	}
	return fmt.Sprintf("got %s, want %s %s", decimal(got), relation, decimal(want))
}
