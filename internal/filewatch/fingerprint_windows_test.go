package filewatch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAFileIsOpenedOnlyWhenItHasChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcp.json")
	save := func(content string) {
		t.Helper()
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0))); err != nil {
			t.Fatal(err)
		}
	}
	save("one")
	settled := version{}.again(path).again(path)
	if next := settled.again(path); &next.content[0] != &settled.content[0] {
		t.Error("a file that has not changed was read again")
	}

	time.Sleep(pollInterval)
	save("two") // with the same size and time
	if got := string(settled.again(path).content); got != "two" {
		t.Errorf("after a save, the content is %q", got)
	}
}
