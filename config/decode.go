package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

const (
	maxFileBytes = 16 << 20
	maxDepth     = 100
)

var (
	errTooDeep = fmt.Errorf("values are nested more than %d levels deep", maxDepth)
	errEmpty   = errors.New(`it is empty (write {"mcpServers": {}} for no servers)`)
	tomlStart  = lazy.Regexp(`^\s*(#|\[+[\w."' -]+\]|[\w.-]+\s*=)`)
	yamlStart  = lazy.Regexp(`^(?:\s|#.*\n)*(?:---|%YAML|[\w.-]+:\s)`)
)

// SyntaxError says where a source stops being JSON, TOML or YAML. It quotes none of
// the text, which may hold secrets.
type SyntaxError struct {
	// File is empty for a source that was given as bytes.
	File string
	// Line and Column count from 1, columns in characters.
	Line, Column int
	Reason       string
}

func (e *SyntaxError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("config, line %d, column %d: %s", e.Line, e.Column, e.Reason)
	}
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Reason)
}

func syntaxErrorAt(text []byte, offset int, reason string) *SyntaxError {
	before := text[:min(max(offset, 0), len(text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return &SyntaxError{Line: 1 + bytes.Count(before, []byte("\n")), Column: 1 + utf8.RuneCount(line), Reason: reason}
}

// suspect names what copying and pasting may have left at offset.
func suspect(text []byte, offset int) string {
	switch r, _ := utf8.DecodeRune(text[min(max(offset, 0), len(text)):]); {
	case strings.ContainsRune("“”„‘’\u00a0\u202f\u200b\u3000", r):
		return " (is this a curly quote or a no-break space?)"
	case r == '`':
		return " (is this a Markdown fence?)"
	case r == '\r' && !bytes.Contains(text, []byte("\n")):
		return " (the lines end in a lone carriage return)"
	}
	return ""
}

// An object is a decoded JSON object, TOML table or YAML mapping. Its values are nil, bool,
// string, json.Number, []any and object.
type object = map[string]any

// readFile returns at most one byte more than limit, which toText refuses.
func readFile(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, int64(limit)+1))
}

// toText returns data as UTF-8 without a byte-order mark.
func toText(data []byte, limit int) ([]byte, error) {
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if valid, _, hasNUL := bytes.Cut(text, []byte{0}); err != nil || hasNUL {
		return nil, syntaxErrorAt(text, len(valid), "the text is not UTF-8, or UTF-16 with a byte-order mark: save it as UTF-8")
	}
	return text, nil
}

// decode fills in d.root from the bytes of a file.
func (d *document) decode(data []byte) error {
	text, err := toText(data, maxFileBytes)
	if err != nil {
		return err
	}
	d.format = formatOf(d.path, text)
	switch d.format {
	case formatTOML:
		return d.decodeTOML(text)
	case formatYAML:
		return d.decodeYAML(text)
	default:
		return d.decodeJSON(text)
	}
}

type format int

const (
	formatJSON format = iota
	formatTOML
	formatYAML
)

// formatOf goes by a file's extension, or else by how its text starts.
func formatOf(path string, text []byte) format {
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case strings.HasPrefix(ext, ".json"):
		return formatJSON
	case ext == ".toml":
		return formatTOML
	case ext == ".yaml", ext == ".yml", yamlStart().Match(text):
		return formatYAML
	case tomlStart().Match(text):
		return formatTOML
	}
	return formatJSON
}
