package shell

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestAMarkOfVersion1IsReadForAWeek(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark.json")
	if err := os.WriteFile(path, []byte(`{"version":1,"written":["db","web"]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for days, want := range map[time.Duration][]string{6: {"db", "web"}, 8: nil} {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-days*24*time.Hour)); err != nil {
			t.Fatal(err)
		}
		if got := ReadMark(path); !slices.Equal(got, want) {
			t.Errorf("after %d days it has %v", days, got)
		}
	}
}
