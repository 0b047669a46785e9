package main

import (
	"slices"
	"strings"
	"sync"
)

const (
	maxEntries   = 100
	maxEntryText = 32 << 10
	maxActivity  = 200
)

// kind says how the page draws an entry.
type kind string

const (
	fromUser  kind = "user"
	fromModel kind = "model"
	fromTool  kind = "tool"
	note      kind = "note"
	failure   kind = "failure"
)

type entry struct {
	ID   int    `json:"id"` // counts from 0
	Kind kind   `json:"kind"`
	Text string `json:"text"`
}

// transcript is what a user's pages show of the conversation. Only its last entry can still change.
type transcript struct {
	mu       sync.Mutex
	entries  []entry
	dropped  int           // entries that were too old, and so the ID of the first
	activity string        // what the running job is doing, or ""
	changed  chan struct{} // closed and replaced at each change
}

// update is the news for a page.
type update struct {
	Entries  []entry `json:"entries"`
	FirstID  int     `json:"first_id"` // the page drops those before it
	Activity string  `json:"activity"`
}

func newTranscript() *transcript {
	return &transcript{entries: []entry{}, changed: make(chan struct{})}
}

// add appends an entry. Text from the model extends the last one, if that is the model's too.
func (t *transcript) add(k kind, text string) {
	t.change(func() {
		last := len(t.entries) - 1
		if k == fromModel && last >= 0 && t.entries[last].Kind == fromModel {
			t.entries[last].Text = cut(t.entries[last].Text+text, maxEntryText)
			return
		}
		t.entries = append(t.entries, entry{t.dropped + len(t.entries), k, cut(text, maxEntryText)})
		if len(t.entries) > maxEntries {
			t.entries = slices.Delete(t.entries, 0, 1)
			t.dropped++
		}
	})
}

func (t *transcript) setActivity(text string) {
	t.change(func() { t.activity = cut(text, maxActivity) })
}

// wake has the pages look again, for a change that is kept elsewhere.
func (t *transcript) wake() {
	t.change(func() {})
}

func (t *transcript) change(edit func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit()
	close(t.changed)
	t.changed = make(chan struct{})
}

// since returns the entries from an ID on, and a channel that is closed at the next change.
func (t *transcript) since(id int) (update, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := t.entries[max(0, id-t.dropped):]
	return update{slices.Clone(entries), t.dropped, t.activity}, t.changed
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
