package filewatch

import "testing"

func TestWhatCountsAsALostEnd(t *testing.T) {
	text := func(content string) version {
		return version{exists: true, size: int64(len(content)), content: []byte(content)}
	}
	before := text("a = [\n]\nb = 1\ndeny = [\n]\n")
	for content, want := range map[string]bool{
		"":                                 true,
		"a = [\n]\n":                       true,
		"a = [\n]\nb = 2\n":                true,
		"b = 1\ndeny = [\n]\n":             false,
		"a = [\n]\nb = 2\ndeny = [\n]\n":   false,
		string(before.content) + "c = 1\n": false,
	} {
		if got := text(content).lostEndOf(before); got != want {
			t.Errorf("%q has lost its end: %v, want %v", content, got, want)
		}
	}
}
