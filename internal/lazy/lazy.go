// Package lazy puts off work until it is needed, so that a program's start does not pay for it.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles expr when it is first used, and panics then if it is wrong.
func Regexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
