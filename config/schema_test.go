package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/schema"
)

type property struct {
	Properties map[string]property
	Examples   []json.RawMessage
	Enum       []json.RawMessage
	Default    json.RawMessage
}

func readDoc(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// published returns the keys of a server in the schema, by their dotted paths.
func published(t *testing.T) map[string]property {
	var root struct {
		Defs struct{ Server property } `json:"$defs"`
	}
	if err := json.Unmarshal(readDoc(t, "config.schema.json"), &root); err != nil {
		t.Fatal(err)
	}
	leaves := map[string]property{}
	for name, p := range root.Defs.Server.Properties {
		if p.Properties == nil {
			leaves[name] = p
		}
		for inner, p := range p.Properties {
			leaves[name+"."+inner] = p
		}
	}
	return leaves
}

func fileWith(path string, value json.RawMessage) []byte {
	if outer, inner, nested := strings.Cut(path, "."); nested {
		return wrap(fmt.Sprintf(`{%q: {%q: %s}}`, outer, inner, value))
	}
	return wrap(fmt.Sprintf(`{%q: %s}`, path, value))
}

func TestSchemaAndManualHaveEveryKeyOfOurs(t *testing.T) {
	var ours []string
	manual := string(readDoc(t, "config.md"))
	for _, k := range keys {
		if name := strings.Fields(k.names)[0]; !k.foreign {
			ours = append(ours, name)
			if !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("the manual lacks %s", name)
			}
		}
	}
	slices.Sort(ours)
	equal(t, fmt.Sprint(slices.Sorted(maps.Keys(published(t)))), fmt.Sprint(ours))
	equal(t, fmt.Sprintf("%s", published(t)["protocol"].Enum), fmt.Sprintf("%q", protocols))
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	compiled, err := schema.Compile(readDoc(t, "config.schema.json"))
	if err != nil {
		t.Fatal(err)
	}
	leaves, dir := published(t), t.TempDir()
	write(t, dir, ".env", "K=v")
	t.Chdir(dir)
	reached := map[string]bool{"Name": true, "Source": true, "Environ": true, "Problems": true, "Dormant": true, "Forbidden": true, "Warnings": true}
	for path, p := range leaves {
		base := Server{Name: "s", Command: "x", OAuth: OAuth{ClientID: "id"}}
		if path == "oauth.assertionFile" || strings.HasPrefix(path, "oauth.idp") {
			base.OAuth = OAuth{ClientID: "id", Grant: GrantEnterprise, IDPIssuer: "https://idp", IDPClientID: "id"}
		}
		for _, example := range p.Examples {
			file := fileWith(path, example)
			s := load(t, testLoader, base, file)[0]
			if err := compiled.Validate(file); err != nil || len(s.Problems)+len(s.Warnings) > 0 || fields(s) == fields(base) {
				t.Errorf("%s: schema says %v, reader gives %s", file, err, fields(s))
			}
			eachField(reflect.ValueOf(load(t, testLoader, file)[0]), func(name string, v reflect.Value) {
				reached[name] = reached[name] || !v.IsZero()
			})
		}
		if p.Default != nil {
			equal(t, fields(load(t, testLoader, base, fileWith(path, p.Default))[0].WithDefaults()), fields(base.WithDefaults()))
		}
		if bad := fileWith(path, []byte(`[[]]`)); path != "input" {
			if compiled.Validate(bad) == nil || load(t, testLoader, base, bad)[0].Validate() == nil {
				t.Errorf("%s: the schema and the reader must both refuse it", bad)
			}
		}
	}
	for name, ok := range reached {
		if !ok {
			t.Errorf("no key sets the field %s", name)
		}
	}
}
