package config

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
)

func fixtures(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/dialects/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	archives := map[string]*txtar.Archive{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		archives[strings.TrimSuffix(filepath.Base(path), ".txtar")] = archive
	}
	return archives
}

// Each fixture names the files to load, and holds them and the wanted servers.
// It must read the same however an editor saves it.
func TestDialects(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the fixtures hold Unix paths")
	}
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(s))
			return s
		}
	}
	savers := map[string]func(string) string{
		"plain": strings.TrimSpace, "crlf": crlf, "bom": func(s string) string { return "\uFEFF" + s },
		"utf16le": utf16(unicode.LittleEndian), "utf16be": utf16(unicode.BigEndian),
	}
	for name, archive := range fixtures(t) {
		for saved, save := range savers {
			t.Run(name+"/"+saved, func(t *testing.T) {
				root, want := t.TempDir(), ""
				for _, f := range archive.Files {
					if f.Name == "want" {
						want = strings.TrimSpace(string(f.Data))
					}
					write(t, root, f.Name, save(strings.ReplaceAll(string(f.Data), "ROOT/", root+"/")))
				}
				l := Loader{
					Env:     envOf("TOKEN", "t0ken", "HOME", root+"/home"),
					Input:   func(in Input) (string, error) { return "answer to " + in.Description, nil },
					Project: root + "/app/src",
				}
				files, inMemory, _ := strings.Cut(string(archive.Comment), "in-memory")
				l.InMemory = strings.Fields(inMemory)
				var sources []any
				for _, file := range strings.Fields(files)[1:] {
					sources = append(sources, filepath.Join(root, file))
				}
				equal(t, strings.ReplaceAll(describe(load(t, l, sources...)), root, "ROOT"), want)
			})
		}
	}
}

func TestBareTimeout(t *testing.T) {
	for _, c := range []struct {
		dialect     Dialect
		keys, wants string
	}{
		{"", `"timeout": 999`, "16m39s"},
		{"", `"timeout": 0.5`, "500ms"},
		{"", `"timeout": 3601`, "3.601s"},
		{"", `"timeout": 6e4`, "1m0s"},
		{"", `"timeout": "60"`, "1m0s"},
		{"", `"timeout": "2m"`, "2m0s"},
		{"", `"timeout": 1800`, "30m0s"},
		{"", `"timeout": 1800, "autoApprove": []`, "30m0s"},
		{"", `"timeout": 1800, "includeTools": ["a"]`, "1.8s"},
		{"", `"timeout": 1800, "type": "local"`, "1.8s"},
		{"", `"timeout": 30, "type": "local"`, "30s"},
		{"", `"timeout": 60000, "autoApprove": []`, "1m0s"},
		{"", `"timeout": 5, "callTimeout": "7s"`, "7s"},
		{Gemini, `"timeout": 30`, "30ms"},
		{Cline, `"timeout": 1800, "trust": true`, "30m0s"},
		{Toolnexus, `"timeout": 1800`, "1.8s"},
	} {
		s := load(t, Loader{Dialect: c.dialect}, wrap(`{"command": "x", `+c.keys+`}`))[0]
		if got := s.Timeouts.Call.String(); got != c.wants || s.Validate() != nil {
			t.Errorf("%s %s: got %s (%v), want %s", c.dialect, c.keys, got, s.Validate(), c.wants)
		}
	}
}

func TestEvidenceForADialect(t *testing.T) {
	const entry = `{"s": {"command": "x", "args": ["$TOKEN"]`
	for _, c := range []struct {
		explicit         Dialect
		path, file, want string
	}{
		{"", "mcp.json", `{"mcpServers": ` + entry + `}}}`, "$TOKEN"},
		{"", "mcp.json", `{"mcpServers": ` + entry + `, "includeTools": ["a"]}}}`, "$TOKEN"},
		{"", "mcp.json", `{"mcpServers": ` + entry + `, "trust": true}}}`, "t0ken"},
		{"", "mcp.json", `{"mcp": ` + entry + `, "type": "stdio"}}}`, "t0ken"},
		{"", "mcp.json", `{"$schema": "https://charm.land/crush.json", "mcp": ` + entry + `}}}`, "t0ken"},
		{"", ".cursor/mcp.json", `{"$schema": "https://charm.land/crush.json", "mcp": ` + entry + `, "trust": true}}}`, "$TOKEN"},
		{"", ".gemini/work/mcp.json", `{"mcpServers": ` + entry + `}}}`, "$TOKEN"},
		{Generic, ".gemini/settings.json", `{"mcpServers": ` + entry + `}}}`, "$TOKEN"},
		{Aether, ".cursor/mcp.json", `{"mcpServers": ` + entry + `}}}`, "t0ken"},
	} {
		l := testLoader
		l.Dialect = c.explicit
		if got := load(t, l, write(t, t.TempDir(), c.path, c.file))[0].Args[0]; got != c.want {
			t.Errorf("%s %s %s: got %s, want %s", c.explicit, c.path, c.file, got, c.want)
		}
	}
	_, err := Loader{Dialect: "emacs"}.Load()
	fails(t, err, `unknown dialect "emacs"`)
}
