//go:build interop && unix

package interop_test

type difference struct {
	title string
	byChance bool
}
var differences []difference
func explain(c comparison, m mismatch) *difference { return nil }
