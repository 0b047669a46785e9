// Package errorkind names sentinel errors, so that errors.Is still finds them in an error that has been through JSON.
package errorkind

import (
	"context"
	"errors"
	"slices"
)

// byName is written only while packages are initialised.
var byName = map[string]error{"deadline_exceeded": context.DeadlineExceeded, "canceled": context.Canceled}

// New returns a sentinel error with a name. It is only for a package's variables.
func New(name, text string) error { return Named(name, errors.New(text)) }

// Named is New for an error of another type.
func Named(name string, err error) error {
	byName[name] = err
	return err
}

// Of returns the names of all that err matches, sorted.
func Of(err error) (names []string) {
	for name, kind := range byName {
		if errors.Is(err, kind) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Errors undoes Of. It passes over a name that this program does not know.
func Errors(names []string) (kinds []error) {
	for _, name := range names {
		if kind := byName[name]; kind != nil {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
