package main

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestATranscriptIsBounded(t *testing.T) {
	tr := newTranscript()
	for range maxEntries + 9 {
		tr.add(note, "old")
	}
	for range 3 {
		tr.add(fromModel, strings.Repeat("€", maxEntryText/4))
	}
	all, _ := tr.since(0)
	if len(all.Entries) != maxEntries || all.FirstID != 10 || all.Entries[0].ID != 10 {
		t.Fatalf("there are %d entries, from %d", len(all.Entries), all.FirstID)
	}
	news, _ := tr.since(maxEntries + 9)
	if len(news.Entries) != 1 {
		t.Fatalf("the answer has %d entries", len(news.Entries))
	}
	if text := news.Entries[0].Text; len(text) > maxEntryText+len("…") || !strings.HasSuffix(text, "€…") || !utf8.ValidString(text) {
		t.Errorf("the answer has %d bytes, and ends in %q", len(text), text[len(text)-9:])
	}
}
