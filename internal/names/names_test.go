package names

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestPlainWherePossible(t *testing.T) {
	for _, c := range [][3]string{
		{"files", "read_file", "files__read_file"}, {"", "read", "read"}, {"a", "b__c", "a__b__c"}, {"a-b", "1", "a-b__1"},
	} {
		if got := Join(c[0], c[1]); got != c[2] {
			t.Errorf("Join(%q, %q) = %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestNamesAreLegalDistinctAndTraceable(t *testing.T) {
	legal := regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)
	part := rapid.OneOf(rapid.StringMatching(`[ab_.1é -]{1,4}`), rapid.StringMatching(`a{30,70}[b.]`))
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string][2]string{}
		for range 200 {
			pair := [2]string{part.Draw(t, "prefix"), part.Draw(t, "name")}
			full := Join(pair[0], pair[1])
			if other, ok := seen[full]; ok && other != pair {
				t.Fatalf("%q and %q are both %q", other, pair, full)
			}
			seen[full] = pair
			if !legal.MatchString(full) || !MayOwn(pair[0], full) {
				t.Fatalf("Join(%q) = %q", pair, full)
			}
		}
	})
}
