package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// A reader builds one server from settings. Its accessors convert the current
// setting; on a bad value they record a problem and return zero.
type reader struct {
	Server
	*session
	at setting

	offIn       *entry            // the entry that switched the server off
	extension   bool              // the entry has Zed's "settings"
	headerNames map[string]string // the keys of Headers, by their lower case
	confinement sandboxSettings

	writtenCommand string // Command before its path was resolved
	usedCaller     bool   // a setting took the caller's folder
	cwdIsCallers   bool   // that setting was "cwd"
}

// topLevelReader returns a reader for a key of d that belongs to no server.
func (s *session) topLevelReader(d *document, key string) *reader {
	return &reader{session: s, at: setting{entry: &entry{doc: d, project: d.project, userLevel: d.userLevel}, path: key}}
}

// err returns the problems so far as one error.
func (r *reader) err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.Problems, "; "))
}

const maxMessages = 20

func (r *reader) fail(format string, args ...any) { r.note(&r.Problems, format, args) }
func (r *reader) warn(format string, args ...any) { r.note(&r.Warnings, format, args) }

func (r *reader) note(to *[]string, format string, args []any) {
	if len(*to) >= maxMessages {
		return
	}
	if message := fmt.Sprintf("%q ", r.at.path) + fmt.Sprintf(format, args...); !slices.Contains(*to, message) {
		*to = append(*to, message)
	}
}

// scalar returns a string, number or boolean as it was written.
func scalar(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return v.String(), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

func (r *reader) text() string {
	s, ok := scalar(r.at.value)
	if !ok {
		r.fail("must be a string")
	}
	return r.expand(s)
}

// flagOrValue returns the current setting, for a key that takes a boolean among other things.
func (r *reader) flagOrValue() any { return r.at.entry.doc.asFlag(r.at.value) }

func (r *reader) flag() bool {
	s, read := r.word()
	if on, ok := r.at.entry.doc.asFlag(s).(bool); ok {
		return on
	}
	on, err := strconv.ParseBool(s)
	if read && err != nil {
		r.fail("must be true or false")
	}
	return on
}

// list reads a list of strings, or a single one. It is never nil.
func (r *reader) list() []string {
	items := asList(r.at.value)
	list := make([]string, 0, len(items))
	for _, item := range items {
		s, ok := scalar(item)
		if !ok {
			r.fail("must be a list of strings")
		}
		list = append(list, r.expand(s))
	}
	return list
}

// names is list, for which a single string may hold several, with commas between.
func (r *reader) names() []string {
	if _, single := r.at.value.(string); !single {
		if _, isFlag := r.at.value.(bool); isFlag {
			r.fail("must be a list of strings")
		}
		return r.list()
	}
	names := []string{}
	for name := range strings.SplitSeq(r.text(), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// The bounds keep big.Rat from computing with a huge exponent.
var decimal = lazy.Regexp(`^-?\d{1,30}(\.\d{1,30})?([eE][+-]?\d{1,2})?$`)

// scaled returns the whole part of number × unit, computed exactly.
func scaled(number string, unit int64) (n int64, exact, ok bool) {
	if !decimal().MatchString(number) {
		return 0, false, false
	}
	x, _ := new(big.Rat).SetString(number)
	x.Mul(x, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(x.Num(), x.Denom())
	return whole.Int64(), x.IsInt(), whole.IsInt64()
}

// word returns the trimmed text, and false if reading it was a problem already.
func (r *reader) word() (string, bool) {
	before := len(r.Problems)
	s, _ := scalar(r.at.value)
	s = strings.TrimSpace(r.expand(s))
	return s, len(r.Problems) == before
}

func (r *reader) integer() int {
	s, read := r.word()
	n, exact, ok := scaled(s, 1)
	if read && (!ok || !exact || int64(int(n)) != n) {
		r.fail("must be a whole number")
		return 0
	}
	return int(n)
}

// duration reads a time with a unit or, unless unit is zero, a number of units.
func (r *reader) duration(unit time.Duration) time.Duration {
	return r.durationBy(func(int64) time.Duration { return unit })
}

func (r *reader) durationBy(unitOf func(number int64) time.Duration) time.Duration {
	s, read := r.word()
	d, err := time.ParseDuration(strings.ReplaceAll(s, " ", ""))
	whole, _, isNumber := scaled(s, 1)
	switch unit := unitOf(whole); {
	case !read || err == nil:
	case !isNumber || unit == 0:
		r.fail(`must be a time with a unit, such as "500ms", "90s" or "1h30m"`)
	default:
		n, _, ok := scaled(s, int64(unit))
		if d = time.Duration(n); !ok {
			r.fail("is too large")
			return 0
		}
	}
	if d < 0 {
		r.fail("must not be negative")
		return 0
	}
	return d
}
