package kept

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// The tool's definition. [Query] is its input.
const (
	ToolName    = "read_result"
	Description = "Read a long result that was cut. Give the id from the note at the cut, and an offset, a search or a path."
	InputSchema = `{"type":"object","properties":{` +
		`"id":{"type":"string","description":"From the note at the cut."},` +
		`"offset":{"type":"integer","minimum":0,"description":"The byte to start at. With path, it counts in the selected values."},` +
		`"length":{"type":"integer","minimum":0,"description":"The most bytes to return."},` +
		`"search":{"type":"string","description":"Plain text to find, in any case. Returns each match's offset and the text around it."},` +
		`"path":{"type":"string","description":"A JSONPath into the result's JSON, such as $.rows[10:20].name or $.rows[?@.id==7]. Returns a value on each line."}},` +
		`"required":["id"],"additionalProperties":false}`
)

const (
	// MinAnswerBytes is the lowest limit that [Store.Read] can keep to.
	MinAnswerBytes = 1 << 10
	// headingBytes is room for the lines of an answer that are not from the text.
	headingBytes = 256
	// defaultLength is enough to go on reading, and cheap if the offset was a bad guess.
	defaultLength = 16 << 10
	// timeLimit bounds one search, or one path.
	timeLimit = 5 * time.Second
)

// errGone is also the answer for another owner's id.
var errGone = errors.New("no result with this id is kept for this session. Results are dropped after a time, " +
	"and the oldest make room for new ones. If the call that gave it changes nothing, make that call again")

// Query is what a model asks of a kept text.
type Query struct {
	ID     string `json:"id"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	Search string `json:"search"`
	Path   string `json:"path"`
}

// Read answers in limit bytes at most, which must be [MinAnswerBytes] or more. Its errors are written for the model.
func (s *Store) Read(ctx context.Context, owner Owner, q Query, limit int) (string, error) {
	text, found := s.find(ctx, owner, q.ID)
	if !found {
		return "", errGone
	}
	length := min(cmp.Or(q.Length, defaultLength), limit-headingBytes)
	length = max(length, utf8.UTFMax) // so that each read gets further
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()

	switch {
	case q.Offset < 0 || q.Length < 0:
		return "", errors.New("offset and length must not be negative")
	case q.Search != "" && q.Path != "":
		return "", errors.New("give a search or a path, not both")
	case q.Path != "":
		return readPath(ctx, text, q.Path, q.Offset, length)
	case q.Offset >= len(text):
		return "", fmt.Errorf("the offset is past the end: the result has %d bytes", len(text))
	case q.Search != "":
		return search(ctx, text, q.Search, q.Offset, length)
	}
	return readRange(text, q.Offset, length), nil
}

func readRange(text []byte, offset, length int) string {
	start := charStart(text, offset)
	end := charStart(text, start+length)
	if end == len(text) {
		return fmt.Sprintf("[bytes %d to %d, the end]\n%s", start, end, text[start:end])
	}
	return fmt.Sprintf("[bytes %d to %d of %d; go on with offset %d]\n%s", start, end, len(text), end, text[start:end])
}
