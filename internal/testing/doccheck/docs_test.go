// Package doccheck tests the manual against the code, and the code against its import rules.
package doccheck

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var repo = os.DirFS("../../..")

// files returns the text of the repository's files that end in suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(repo, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (strings.HasPrefix(d.Name(), ".") || d.Name() == "testdata" || d.Name() == "dist"):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			data, err := fs.ReadFile(repo, name)
			found[name] = string(data)
			return err
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("no %s files: %v", suffix, err)
	}
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestGoSnippetsComeFromCompiledCode(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(squeeze(code))
	}
	snippet := regexp.MustCompile("(?s)```go\n(.*?)```")
	for name, page := range files(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(compiled.String(), squeeze(match[1])) {
				t.Errorf("%s has a snippet that no Go file has:\n%s", name, match[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(match[2]), "-", `\W+`) + `\W*$`)
			if _, err := fs.Stat(repo, target); err != nil || (match[2] != "" && !heading.MatchString(pages[target])) {
				t.Errorf("%s links to %s#%s, which is not there", name, target, match[2])
			}
		}
	}
}
