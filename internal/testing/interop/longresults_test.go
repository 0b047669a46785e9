//go:build interop && unix

package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The SDKs close a stdio connection at 10 MiB, and hold read_text_file's result to its output schema.
func TestTypeScriptClientsSurviveAnElevenMiBResultAndReadItsMiddle(t *testing.T) {
	project := folder(t, "project")
	half := strings.Repeat("Nothing to see.\n", 11<<20/2/16)
	file := filepath.Join(project, "long.txt")
	check(t, os.WriteFile(file, []byte(half+"The key is 42.\n"+half), 0o600))

	for _, command := range []string{"serve", "connect"} {
		for _, client := range sdkClients {
			t.Run(command+" with "+client.name, func(t *testing.T) {
				a := newAccount(t, map[string]entry{"files": {Command: npmProgram("mcp-server-filesystem"), Args: []string{project}}})
				e := a.openEditorOn(command, client, project, "")

				cut := e.text("files__read_text_file", fmt.Sprintf(`{"path":%q}`, file))
				id := regexp.MustCompile(`read_result with {"id":"(\w+)"`).FindStringSubmatch(cut)
				if id == nil {
					t.Fatalf("no note in %d bytes", len(cut))
				}
				wantText(t, e.text("read_result", fmt.Sprintf(`{"id":%q,"search":"the key"}`, id[1])), fmt.Sprintf("offset %d: ", len(half)))
				wantText(t, e.text("read_result", fmt.Sprintf(`{"id":%q,"offset":%d,"length":14}`, id[1], len(half))), "]\nThe key is 42.")
				wantText(t, e.text("files__list_directory", fmt.Sprintf(`{"path":%q}`, project)), "long.txt")
			})
		}
	}
}
