package kept

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxSearchBytes = 256
	// contextBytes are shown on each side of a match.
	contextBytes = 100
	// chunkBytes are searched between two looks at the clock.
	chunkBytes = 64 << 10
)

// search lists the matches from offset on, in about length bytes. It lists at
// least one, and says where to go on if it stops before the end of the text.
func search(ctx context.Context, text []byte, wanted string, offset, length int) (string, error) {
	if len(wanted) > maxSearchBytes {
		return "", fmt.Errorf("a search may have %d bytes at most", maxSearchBytes)
	}
	needles := spellingsOf(wanted)
	longest := len(slices.MaxFunc(needles, func(a, b []byte) int { return len(a) - len(b) }))
	var matches, chunk []byte
	for start := charStart(text, offset); start < len(text); {
		if ctx.Err() != nil {
			return fmt.Sprintf("[the search ran out of time; go on with offset %d]%s", start, matches), nil
		}
		// Chunks overlap, so that a match which begins in one also ends in it.
		next := charStart(text, start+chunkBytes)
		end := charStart(text, next+longest+utf8.UTFMax)
		chunk = appendFolded(chunk[:0], text[start:end])

		at := start
		for at < next {
			distance, size := indexOfFirst(chunk[at-start:], needles)
			if distance < 0 {
				break
			}
			at += distance
			line := matchLine(text, at, at+size)
			if len(matches) > 0 && len(matches)+len(line) > length {
				return fmt.Sprintf("[there are more matches; go on with offset %d]%s", at, matches), nil
			}
			matches = append(matches, line...)
			at += size
		}
		start = max(at, next)
	}
	if len(matches) == 0 {
		return fmt.Sprintf("[no match from offset %d to the end, at %d]", offset, len(text)), nil
	}
	return fmt.Sprintf("[all matches from offset %d to the end, at %d]%s", offset, len(text), matches), nil
}

// spellingsOf returns the folded forms that a search looks for. Python's json.dumps writes ü as
// \u00fc, and a search that missed this would tell the model that the word is not there.
func spellingsOf(wanted string) (needles [][]byte) {
	for _, spelling := range []string{wanted, escapeNonASCII(wanted), escapeNonASCII(strings.ToLower(wanted))} {
		needles = append(needles, appendFolded(nil, []byte(spelling)))
	}
	return slices.CompactFunc(needles, bytes.Equal)
}

func escapeNonASCII(text string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}

// indexOfFirst returns the place and the size of the first match of any needle, or -1.
func indexOfFirst(text []byte, needles [][]byte) (index, size int) {
	index = -1
	for _, needle := range needles {
		if at := bytes.Index(text, needle); at >= 0 && (index < 0 || at < index) {
			index, size = at, len(needle)
		}
	}
	return index, size
}

// matchLine returns a new line with a match's offset and its surroundings.
func matchLine(text []byte, start, end int) []byte {
	end = min(end, start+maxSearchBytes) // with escapes, a match can be longer than an answer has room for
	around := text[charStart(text, max(start-contextBytes, 0)):charStart(text, end+contextBytes)]
	return fmt.Appendf(nil, "\noffset %d: %s", start, bytes.ReplaceAll(around, []byte("\n"), []byte(" ")))
}

// appendFolded appends text in lower case. The few letters whose lower case has
// another length stay as they are, so that an offset means the same in both.
func appendFolded(folded, text []byte) []byte {
	for i := 0; i < len(text); {
		if c := text[i]; c < utf8.RuneSelf {
			if 'A' <= c && c <= 'Z' {
				c += 'a' - 'A'
			}
			folded = append(folded, c)
			i++
			continue
		}
		char, size := utf8.DecodeRune(text[i:])
		if lower := unicode.ToLower(char); utf8.RuneLen(lower) == size {
			folded = utf8.AppendRune(folded, lower)
		} else {
			folded = append(folded, text[i:i+size]...)
		}
		i += size
	}
	return folded
}
