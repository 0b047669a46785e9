package kept

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

var (
	errNoJSON  = errors.New("the result holds no JSON object or array; read it by offset or search")
	errTooSlow = errors.New("the path ran out of time; try one that names more of its steps")
)

// readPath returns length bytes, from offset on, of the values that a path selects, each on a line.
func readPath(ctx context.Context, whole []byte, path string, offset, length int) (string, error) {
	root, err := findJSON(ctx, whole)
	if err != nil {
		return "", err
	}
	query, err := parsePath(path, root)
	if err != nil {
		return "", err
	}

	// The window has a margin on each side, so that its ends can move to the start of a character.
	before := min(offset, utf8.UTFMax)
	values := window{skip: offset - before, size: before + length + 1}
	var line bytes.Buffer
	query.each(ctx, root, func(value []byte) bool {
		line.Reset()
		_ = json.Compact(&line, value) // it is valid
		line.WriteByte('\n')
		return values.add(line.Bytes())
	})
	switch {
	case ctx.Err() != nil:
		return "", errTooSlow
	case values.seen == 0:
		return "[the path selects nothing; $ is " + describe(root) + "]", nil
	case offset >= values.seen:
		return "", fmt.Errorf("the offset is past the end: the selected values have %d bytes", values.seen)
	}

	start := charStart(values.bytes, before)
	end := charStart(values.bytes, start+length)
	if end < len(values.bytes) {
		next := offset - before + end
		return fmt.Sprintf("[there is more; go on with the same path and offset %d]\n%s", next, values.bytes[start:end]), nil
	}
	return string(bytes.TrimSuffix(values.bytes[start:], []byte("\n"))), nil
}

// window holds size bytes of a stream, after the first skip.
type window struct {
	skip, size int
	seen       int
	bytes      []byte
}

// add reports whether there is room for more.
func (w *window) add(data []byte) bool {
	skipped := min(max(w.skip-w.seen, 0), len(data))
	w.seen += len(data)
	data = data[skipped:]
	w.bytes = append(w.bytes, data[:min(len(data), w.size-len(w.bytes))]...)
	return len(w.bytes) < w.size
}

// findJSON returns the object or array that has lines of the text to itself, or else that has
// only a label before it. If there are several, as with a block for each row, it returns an array of them.
func findJSON(ctx context.Context, whole []byte) ([]byte, error) {
	found := valuesOnLines(ctx, whole, func(line []byte) []byte { return line })
	if len(found) == 0 {
		found = valuesOnLines(ctx, whole, skipLabel)
	}
	switch {
	case ctx.Err() != nil:
		return nil, errTooSlow
	case len(found) == 0:
		return nil, errNoJSON
	case len(found) == 1:
		return found[0], nil
	}
	return jsonx.Array(found), nil
}

// valuesOnLines returns each object or array that starts where skip leads from the start of a line, and ends a line.
func valuesOnLines(ctx context.Context, whole []byte, skip func(line []byte) []byte) (values [][]byte) {
	for rest := bytes.TrimSpace(whole); len(rest) > 0 && ctx.Err() == nil; {
		rest = skip(rest)
		if value := leadingJSON(rest); value != nil {
			values = append(values, value)
			rest = rest[len(value):]
		}
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	return values
}

// skipLabel passes over words such as "Found 3 rows: ". It skips no indentation and
// no quote, so that a part of broken JSON is not taken for the whole.
func skipLabel(line []byte) []byte {
	end := bytes.IndexAny(line, "{[\"\n")
	if end < 0 || line[0] == ' ' || line[0] == '\t' {
		return line
	}
	return line[end:]
}

// leadingJSON returns the object or array that data starts with, if a line ends with it. Otherwise it returns nil.
func leadingJSON(data []byte) []byte {
	var rest []byte
	var err error
	switch data[0] {
	case '{':
		rest, err = jsonx.ScanObject(data, func(_, _ []byte) {})
	case '[':
		rest, err = jsonx.ScanArray(data, func([]byte) {})
	default:
		return nil
	}
	restOfLine, _, _ := bytes.Cut(rest, []byte("\n"))
	if err != nil || len(bytes.TrimSpace(restOfLine)) > 0 {
		return nil
	}
	return data[:len(data)-len(rest)]
}

// describe helps a model whose path has missed.
func describe(root []byte) string {
	if root[0] == '[' {
		return fmt.Sprintf("an array of %d items", countChildren(root))
	}
	var keys []string
	_, _ = jsonx.ScanObject(root, func(key, _ []byte) { keys = append(keys, string(key)) }) // it is valid
	return "an object with the keys " + text.Cut(strings.Join(keys, ", "), MinAnswerBytes/2)
}
