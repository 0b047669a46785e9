package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func envOf(pairs ...string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1], true
			}
		}
		return "", false
	}
}

var testLoader = Loader{Env: envOf("TOKEN", "t0ken", "EMPTY", "", "NESTED", "${TOKEN}", "SPACED", "a 'b", "HOME", "/home/u")}

// eachField visits the fields of a struct, and those of the structs in it.
func eachField(v reflect.Value, visit func(name string, value reflect.Value)) {
	for field, value := range v.Fields() {
		if value.Kind() == reflect.Struct {
			eachField(value, visit)
		} else {
			visit(field.Name, value)
		}
	}
}

// fields spells out all that is set in s but its name and source.
func fields(s Server) string {
	var set []string
	s.Name, s.Source = "", ""
	eachField(reflect.ValueOf(s), func(name string, value reflect.Value) {
		format := "%s=%v"
		switch value.Interface().(type) {
		case []string, map[string]string:
			format = "%s=%q"
		case json.RawMessage:
			format = "%s=%s"
		}
		if !value.IsZero() {
			set = append(set, fmt.Sprintf(format, name, value.Interface()))
		}
	})
	return strings.Join(set, " ")
}

func describe(servers []Server) string {
	lines := make([]string, len(servers))
	for i, s := range servers {
		lines[i] = s.Name + ": " + fields(s)
	}
	return strings.Join(lines, "\n")
}

func load(t testing.TB, l Loader, sources ...any) []Server {
	t.Helper()
	servers, err := l.Load(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return servers
}

// wrap makes a file of one server, named s.
func wrap(entry string) []byte { return []byte(`{"mcpServers": {"s": ` + entry + `}}`) }

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// secret stands wherever a test's input could hold one.
const secret = "hunter2"

func fails(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("got error %v, want one with %q and no secret", err, want)
	}
}
