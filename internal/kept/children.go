package kept

import (
	"slices"

	"github.com/theory/jsonpath/spec"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// The children of valid JSON are visited in place. A list of them could be many times the size of the text.

// eachChild visits the items of an array, or the members' values of an object.
// It stops when visit returns false, and then returns false too.
func eachChild(value []byte, visit func(child []byte) bool) bool {
	goOn := true
	switch value[0] {
	case '[':
		_, _ = jsonx.ScanArray(value, func(item []byte) { goOn = goOn && visit(item) })
	case '{':
		_, _ = jsonx.ScanObject(value, func(_, member []byte) { goOn = goOn && visit(member) })
	}
	return goOn
}

func countChildren(value []byte) (count int) {
	eachChild(value, func([]byte) bool {
		count++
		return true
	})
	return count
}

// eachItem is [eachChild] for the items at the wanted indexes. An object has no items.
func eachItem(value []byte, isWanted func(index int) bool, visit func(item []byte) bool) bool {
	if value[0] != '[' {
		return true
	}
	index := -1
	return eachChild(value, func(item []byte) bool {
		index++
		return !isWanted(index) || visit(item)
	})
}

// eachInSlice is [eachChild] for the items that a slice takes, in its order.
func eachInSlice(value []byte, slice spec.SliceSelector, visit func(item []byte) bool) bool {
	lower, upper := slice.Bounds(countChildren(value))
	step := slice.Step()
	if step >= 0 { // with a step of 0, the bounds are empty
		return eachItem(value, func(i int) bool { return lower <= i && i < upper && (i-lower)%step == 0 }, visit)
	}

	// JSON can only be scanned forwards.
	var items [][]byte
	eachItem(value, func(i int) bool { return lower < i && i <= upper && (upper-i)%step == 0 }, func(item []byte) bool {
		items = append(items, item)
		return true
	})
	for _, item := range slices.Backward(items) {
		if !visit(item) {
			return false
		}
	}
	return true
}
