package text

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func tailOf(lines ...string) *Tail {
	tail := new(Tail)
	for _, line := range lines {
		tail.Add(line)
	}
	return tail
}

// The files hold what Node and Python printed as they crashed.
func TestTailKeepsTheReasonOfACrash(t *testing.T) {
	for file, reason := range map[string]string{
		"node-require":    "Error: Cannot find module 'left-pad'",
		"node-import":     "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left-pad' imported from /srv/b.mjs",
		"node-properties": "TypeError: no database",
		"python-group":    "    | ValueError: no database",
		"python-chain":    "Missing: no database",
	} {
		t.Run(file, func(t *testing.T) {
			output, err := os.ReadFile("testdata/" + file + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			all := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
			kept := tailOf(all...)
			for n, tail := range map[int]*Tail{TailLines: kept, 8: tailOf(kept.Lines(TailLines)...)} {
				lines := tail.Lines(n)
				if len(lines) > n || !slices.Contains(lines, reason) || lines[len(lines)-1] != all[len(all)-1] {
					t.Errorf("%d lines are:\n%s", n, strings.Join(lines, "\n"))
				}
				if got := tail.Reason(); got != reason {
					t.Errorf("Reason = %q, want %q", got, reason)
				}
			}
		})
	}
}

func TestTailMarksWhatItLeavesOut(t *testing.T) {
	got := tailOf(strings.Fields("starting Error: 1 2 3 4 5 6 7")...).Lines(7)
	if want := []string{"Error:", "1", "2", "3", Gap, "6", "7"}; !slices.Equal(got, want) {
		t.Errorf("Lines = %q, want %q", got, want)
	}
}

func TestTailForgetsAnErrorThatWasSurvived(t *testing.T) {
	tail := tailOf(append([]string{"Error: retrying"}, slices.Repeat([]string{"served"}, reasonLife)...)...)
	if !slices.Equal(tail.Lines(8), slices.Repeat([]string{"served"}, 8)) || tail.Reason() != "served" {
		t.Errorf("Lines = %q, Reason = %q", tail.Lines(8), tail.Reason())
	}
}
