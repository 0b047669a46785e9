package kept

import (
	"fmt"
	"unicode/utf8"
)

// Cut is a text that has lost its middle.
type Cut struct {
	// The bytes from Head up to Tail are left out.
	Head, Tail int
	// Note is a line that stands in their place.
	Note string
	// ID names the whole text. It is "" if that is not kept.
	ID string
}

// Apply returns the two ends of the text that c was made for, with the note between them.
func (c Cut) Apply(text string) string {
	return text[:c.Head] + "\n" + c.Note + "\n" + text[c.Tail:]
}

// Discard cuts a text that is longer than limit, and keeps nothing. It leaves
// both ends, since a command's verdict usually comes last.
func Discard(text string, limit int) Cut {
	c := Cut{Head: charStart(text, limit-limit/4), Tail: len(text) - limit/4}
	for c.Tail < len(text) && !utf8.RuneStart(text[c.Tail]) {
		c.Tail++
	}
	c.Note = fmt.Sprintf("[cut here: %d of %d bytes; ask for less to see them]", c.Tail-c.Head, len(text))
	return c
}

// Shorten applies [Discard] to a text, if it is longer than limit.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return Discard(text, limit).Apply(text)
}

// Cut is [Discard], but keeps the text. The note says how to read it with the tool of the given name.
func (s *Store) Cut(text string, limit int, tool string, terms Terms) Cut {
	c := Discard(text, limit)
	c.ID = s.keep(text, terms)
	if c.ID == "" {
		c.Note = fmt.Sprintf("[cut here: %d of %d bytes. The result was too large to keep; ask for less to see them]", c.Tail-c.Head, len(text))
		return c
	}
	c.Note = fmt.Sprintf(`[cut here: %d of %d bytes. To read on, call the tool %s with {"id":%q,"offset":%d}. `+
		`In place of "offset" it takes "search" with a text to find, or "path" with a JSONPath]`,
		c.Tail-c.Head, len(text), tool, c.ID, c.Head)
	return c
}

// charStart moves an offset back to the start of its character, or to the end of the text if it is past that.
func charStart[T string | []byte](text T, offset int) int {
	if offset >= len(text) {
		return len(text)
	}
	for start := offset; start >= 0 && start > offset-utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) {
			return start
		}
	}
	return offset // the text is not UTF-8 here
}
