package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/jsonc"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 16 << 20
	maxDepth     = 100
)

var (
	errTooDeep = fmt.Errorf("values are nested more than %d levels deep", maxDepth)
	tomlStart  = regexp.MustCompile(`^\s*(#|\[+[\w."' -]+\]|[\w.-]+\s*=)`)
)

// SyntaxError says where a source stops being JSON or TOML. It quotes none of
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

// An object is a decoded JSON object or TOML table. Its values are nil, bool,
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
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	for i, r := range string(text) {
		if r == 0 || r == utf8.RuneError {
			return nil, syntaxErrorAt(text, i, "the text is not UTF-8, or UTF-16 with a byte-order mark: save it as UTF-8")
		}
	}
	return text, nil
}

// decode fills in d.root from the bytes of a file.
func (d *document) decode(data []byte) error {
	text, err := toText(data, maxFileBytes)
	if err != nil {
		return err
	}
	if ext := strings.ToLower(filepath.Ext(d.path)); ext == ".toml" || !strings.HasPrefix(ext, ".json") && tomlStart.Match(text) {
		return d.decodeTOML(text)
	}
	return d.decodeJSON(text)
}

var errEmpty = errors.New(`it is empty (write {"mcpServers": {}} for no servers)`)

func (d *document) decodeJSON(text []byte) error {
	plain := jsonc.ToJSON(text) // keeps every offset
	if len(bytes.TrimSpace(plain)) == 0 {
		return errEmpty
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(plain, new(json.RawMessage)); errors.As(err, &syntax) {
		reason, offset := explainJSON(syntax)
		return syntaxErrorAt(text, offset, reason)
	}
	dec := json.NewDecoder(bytes.NewReader(plain))
	dec.UseNumber()
	value, err := d.readValue(dec, make([]string, 0, maxDepth))
	if err != nil {
		return syntaxErrorAt(text, int(dec.InputOffset())-1, err.Error())
	}
	root, ok := value.(object)
	if !ok {
		return errors.New(`the top level must be an object, such as {"mcpServers": {}}`)
	}
	d.root = root
	return nil
}

// readValue builds the tree from tokens, because Unmarshal hides repeated keys.
func (d *document) readValue(dec *json.Decoder, path []string) (any, error) {
	token, err := dec.Token()
	open, nested := token.(json.Delim)
	if err != nil || !nested {
		return token, err
	}
	if len(path) >= maxDepth {
		return nil, errTooDeep
	}
	list, members := []any{}, object{}
	for dec.More() {
		var name string
		if open == '{' {
			if token, err = dec.Token(); err != nil {
				return nil, err
			}
			name, _ = token.(string)
		}
		value, err := d.readValue(dec, append(path, name))
		if err != nil {
			return nil, err
		}
		if open == '[' {
			list = append(list, value)
			continue
		}
		if _, repeated := members[name]; repeated {
			d.noteRepeat(append(path, name))
		}
		members[name] = value
	}
	if _, err = dec.Token(); open == '[' {
		return list, err
	}
	return members, err
}

// explainJSON rewords an error of encoding/json, which quotes the text.
func explainJSON(err *json.SyntaxError) (reason string, offset int) {
	if strings.Contains(err.Error(), "end of JSON input") {
		return "the text ends early: a closing bracket or quote is missing", int(err.Offset)
	}
	for _, r := range [][2]string{
		{"exceeded max depth", errTooDeep.Error()},
		{"escape", `a backslash in a string must be doubled, as in "C:\\Users"`},
		{"in string literal", "a string is not closed, or holds a raw line break or tab"},
		{"object key string", "expected a key in straight double quotes"},
		{"after object key:value", "expected a comma or a closing brace"},
		{"after object key", "expected a colon"},
		{"after array element", "expected a comma or a closing bracket"},
		{"after top-level", "text follows the top-level value: are the outer braces missing?"},
	} {
		if strings.Contains(err.Error(), r[0]) {
			return r[1], int(err.Offset) - 1
		}
	}
	return "expected a value; a string needs straight double quotes", int(err.Offset) - 1
}

func (d *document) decodeTOML(text []byte) error {
	var root object
	if err := toml.Unmarshal(text, &root); err != nil {
		return explainTOML(text, err)
	}
	if len(root) == 0 {
		return errEmpty
	}
	return d.decodeValue(root)
}

// decodeValue passes Go values through JSON, which copies them and leaves the
// types of an object.
func (d *document) decodeValue(root object) error {
	data, err := json.Marshal(root)
	if err != nil {
		return err
	}
	var syntax *SyntaxError
	if err = d.decodeJSON(data); errors.As(err, &syntax) {
		return errors.New(syntax.Reason) // the position is not one in the source
	}
	return err
}

func explainTOML(text []byte, err error) error {
	var at *toml.DecodeError
	if !errors.As(err, &at) {
		return errors.New("it is not valid TOML")
	}
	line, column := at.Position()
	return &SyntaxError{Line: line, Column: column, Reason: "invalid TOML"}
}
