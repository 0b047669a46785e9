// Package adapt makes what a server has written fit the protocol version of a client.
//
// Strict clients throw away a whole list for one definition that their version does not
// allow, and through a gateway that list has every server's. So definitions are mended,
// or left out. A result concerns only its own call, and so only what a newer version has
// added is changed in it.
//
// What needs no change is returned as it is, in the same memory. All input must be valid JSON.
package adapt

import (
	"bytes"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// The protocol versions that brought something which older clients refuse.
const (
	withAudio       = "2025-03-26"
	withLinks       = "2025-06-18"
	withRicherForms = "2025-11-25"
)

// Rewrite returns a value itself, or another in its place, or nil to have it left out.
type Rewrite func(value []byte) []byte

// Members rewrites the members of an object that have a rule. Anything but an object becomes nil.
func Members(rules map[string]Rewrite) Rewrite {
	return eachMember(func(key string, value []byte) []byte {
		if rule := rules[key]; rule != nil {
			return rule(value)
		}
		return value
	})
}

func eachMember(rewrite func(key string, value []byte) []byte) Rewrite {
	return func(object []byte) []byte {
		var kept []jsonx.Member
		changed := false
		_, err := jsonx.ScanObject(object, func(key, value []byte) {
			next := rewrite(string(key), value)
			changed = changed || !bytes.Equal(next, value)
			if next != nil {
				kept = append(kept, jsonx.Member{Key: string(key), Value: next})
			}
		})
		if err != nil {
			return nil
		}
		if !changed {
			return object
		}
		return jsonx.Object(kept)
	}
}

// Items rewrites each item of an array. Anything but an array becomes nil.
func Items(rule Rewrite) Rewrite {
	return func(array []byte) []byte {
		var kept [][]byte
		changed := false
		_, err := jsonx.ScanArray(array, func(item []byte) {
			next := rule(item)
			changed = changed || !bytes.Equal(next, item)
			if next != nil {
				kept = append(kept, next)
			}
		})
		if err != nil {
			return nil
		}
		if !changed {
			return array
		}
		return jsonx.Array(kept)
	}
}

// Text rewrites a string, and leaves other values alone.
func Text(rewrite func(string) string) Rewrite {
	return func(value []byte) []byte {
		if old := textOf(value); old != "" {
			if next := rewrite(old); next != old {
				return jsonx.Quote(next)
			}
		}
		return value
	}
}

// Lenient keeps a value that rule would leave out.
func Lenient(rule Rewrite) Rewrite {
	return func(value []byte) []byte {
		if next := rule(value); next != nil {
			return next
		}
		return value
	}
}

// needing leaves out an object that lacks a member once rule has rewritten it.
func needing(key string, rule Rewrite) Rewrite {
	return func(object []byte) []byte {
		object = rule(object)
		if object == nil || jsonx.Field(object, key) == nil {
			return nil
		}
		return object
	}
}

func keepIf(allowed func(value []byte) bool) Rewrite {
	return func(value []byte) []byte {
		if allowed(value) {
			return value
		}
		return nil
	}
}

func startingWith(characters string) Rewrite {
	return keepIf(func(value []byte) bool { return bytes.ContainsAny(value[:1], characters) })
}

func oneOf(allowed ...string) Rewrite {
	return keepIf(func(value []byte) bool { return slices.Contains(allowed, textOf(value)) })
}

var (
	aString  = startingWith(`"`)
	aBoolean = startingWith("tf")
	aNumber  = startingWith("-0123456789")
	anObject = startingWith("{")
)

func leaveOut([]byte) []byte { return nil }

func itemsOf(array []byte) (items [][]byte) {
	_, _ = jsonx.ScanArray(array, func(item []byte) { items = append(items, item) }) // what is no array has none
	return items
}

// textOf returns "" for what is no string.
func textOf(value []byte) string {
	text, _ := jsonx.String(value)
	return text
}

func textAt(object []byte, key string) string { return textOf(jsonx.Field(object, key)) }
