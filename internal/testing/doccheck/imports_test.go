package doccheck

import (
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const module = "github.com/mcpvisor/mcpvisor/"

// eachImport calls f for every import of this module's packages, on any platform
// and under any build tag. Both paths start at the module's root.
func eachImport(t *testing.T, f func(file, imported string)) {
	for name, code := range files(t, ".go") {
		parsed, err := parser.ParseFile(token.NewFileSet(), name, code, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range parsed.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				f(name, imported)
			}
		}
	}
}

func under(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

func isTest(file string) bool { return strings.HasSuffix(file, "_test.go") }

func TestInternalPackagesImportNothingAboveThem(t *testing.T) {
	eachImport(t, func(file, imported string) {
		if !under(file, "internal") || under(file, "internal/testing") || isTest(file) {
			return
		}
		if under(file, "internal/bridge") && (imported == "commands" || imported == "config") {
			return // it sits between these two and the other public packages
		}
		if !under(imported, "internal") || under(imported, "internal/testing") || under(imported, "internal/bridge") {
			t.Errorf("%s imports %s", file, imported)
		}
	})
}

func TestExamplesImportOnlyWhatAUserCan(t *testing.T) {
	eachImport(t, func(file, imported string) {
		isRig := isTest(file) && under(imported, "internal/testing")
		if under(file, "examples") && strings.Contains("/"+imported+"/", "/internal/") && !isRig {
			t.Errorf("%s imports %s", file, imported)
		}
	})
}

func TestNoLibraryLinksOpenTelemetrysSDKOrExporter(t *testing.T) {
	needGo(t)
	out, err := exec.Command("go", "list", "-deps", module+"gateway/...", module+"registry/...", module+"client/...").Output()
	if err != nil || !strings.Contains(string(out), "otel/trace") {
		t.Fatalf("go list: %v", err)
	}
	if found := regexp.MustCompile(`(?m)^.*(otel/sdk|otel/exporters|grpc).*$`).FindAllString(string(out), -1); found != nil {
		t.Errorf("the libraries link %v", found)
	}
}

func TestSupervisorLinksOnlyWhatItNeeds(t *testing.T) {
	needGo(t)
	unwanted := regexp.MustCompile(`(?m)^.*(mcpvisor/cmd|cobra|pflag|charm|x/term|jwt|jose|oidc|prometheus|otel/sdk|otel/exporters|openai).*$`)
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.Command("go", "list", "-deps", module+"supervisor")
		list.Env = append(os.Environ(), "GOOS="+system)
		out, err := list.Output()
		if err != nil || !strings.Contains(string(out), "suture") {
			t.Fatalf("go list for %s: %v", system, err)
		}
		if found := unwanted.FindAllString(string(out), -1); found != nil {
			t.Errorf("on %s, supervisor links %v", system, found)
		}
	}
}

func needGo(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil && runtime.GOOS == "windows" {
		t.Skip("Wine has no go command")
	}
}
