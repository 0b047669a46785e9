package kept

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/registry"
	"github.com/theory/jsonpath/spec"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const maxPathBytes = 512

var (
	quoted = lazy.Regexp(`"(\\.|[^"\\])*"`)
	// costly matches what can make a filter take more than linear time over one value: the
	// root, descendants, a further filter, a list of selectors, and a regular expression.
	costly = lazy.Regexp(`\$|\.\.|.\?|\[[^\]]*,|match\(|search\(`)

	errCostlyFilter = errors.New(`a filter cannot hold $, .., [a,b], another filter, match() or search(); ` +
		`to test for a part of a string, use contains(@.name,"text")`)
)

// pathQuery is a JSONPath (RFC 9535).
//
// The library parses it and decides its filters. The steps are taken here, on the JSON's own
// bytes: the library's walk cannot be stopped, and goes through an object's members in a random order.
type pathQuery struct {
	segments []*spec.Segment
	// numbers is nil unless the path has a filter.
	numbers largeNumbers
}

// parsePath returns a query that is good for this root only.
func parsePath(path string, root []byte) (*pathQuery, error) {
	if len(path) > maxPathBytes {
		return nil, fmt.Errorf("a path may have %d bytes at most", maxPathBytes)
	}
	q := &pathQuery{}
	if strings.Contains(path, "?") {
		q.numbers = rankLargeNumbers([]byte(path), root)
	}
	functions := registry.New()
	if err := functions.Register("contains", spec.FuncLogical, checkContains, contains); err != nil {
		return nil, err
	}
	parser := jsonpath.NewParser(jsonpath.WithRegistry(functions))
	parsed, err := parser.Parse(string(q.numbers.replace([]byte(path))))
	if err != nil {
		return nil, fmt.Errorf("%s; a path looks like $.rows[0].name", text.Cut(err.Error(), maxPathBytes))
	}
	q.segments = parsed.Query().Segments()
	for _, segment := range q.segments {
		for _, selector := range segment.Selectors() {
			if isCostly(selector) {
				return nil, errCostlyFilter
			}
		}
	}
	return q, nil
}

func isCostly(selector spec.Selector) bool {
	filter, isFilter := selector.(*spec.FilterSelector)
	return isFilter && costly().MatchString(quoted().ReplaceAllString(filter.String(), `""`))
}

func checkContains(args []spec.FuncExprArg) error {
	if len(args) != 2 || !args[0].ConvertsTo(spec.FuncValue) || !args[1].ConvertsTo(spec.FuncValue) {
		return errors.New("it takes two strings")
	}
	return nil
}

func contains(args []spec.PathValue) spec.PathValue {
	var texts [2]string
	for i := range texts {
		value := spec.ValueFrom(args[i])
		if value == nil {
			return spec.LogicalFalse
		}
		var isString bool
		texts[i], isString = value.Value().(string)
		if !isString {
			return spec.LogicalFalse
		}
	}
	return spec.Logical(strings.Contains(texts[0], texts[1]))
}

// each gives yield the selected values in their order, until it returns false or ctx ends.
func (q *pathQuery) each(ctx context.Context, root []byte, yield func(value []byte) bool) {
	q.walk(ctx, root, q.segments, yield)
}

// walk is each from one value on. It returns false if it was stopped.
func (q *pathQuery) walk(ctx context.Context, value []byte, segments []*spec.Segment, yield func(value []byte) bool) bool {
	if len(segments) == 0 {
		return yield(value)
	}
	if value[0] != '{' && value[0] != '[' {
		return true
	}
	walkOn := func(child []byte) bool { return q.walk(ctx, child, segments[1:], yield) }
	for _, selector := range segments[0].Selectors() {
		if ctx.Err() != nil || !q.eachSelected(ctx, value, selector, walkOn) {
			return false
		}
	}
	if !segments[0].IsDescendant() {
		return true
	}
	return eachChild(value, func(child []byte) bool { return q.walk(ctx, child, segments, yield) })
}

// eachSelected is [eachChild] for the children that one selector takes.
func (q *pathQuery) eachSelected(ctx context.Context, value []byte, selector spec.Selector, visit func(child []byte) bool) bool {
	switch selector := selector.(type) {
	case spec.Name:
		member := jsonx.Field(value, string(selector))
		return member == nil || visit(member)
	case spec.Index:
		index := int(selector)
		if index < 0 {
			index += countChildren(value)
		}
		return eachItem(value, func(i int) bool { return i == index }, visit)
	case spec.SliceSelector:
		return eachInSlice(value, selector, visit)
	case *spec.FilterSelector:
		return eachChild(value, func(child []byte) bool {
			if ctx.Err() != nil {
				return false
			}
			passes := selector.Eval(jsonx.Lenient[any](q.numbers.replace(child)), nil)
			return !passes || visit(child)
		})
	default: // a wildcard
		return eachChild(value, visit)
	}
}
