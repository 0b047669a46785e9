package gateway

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheManualsExamplesAreTheTestedOnes(t *testing.T) {
	if !strings.Contains(string(read(t, "../docs/operating.md")), string(read(t, "testdata/nginx.conf"))) {
		t.Error("the manual's nginx config is not testdata/nginx.conf")
	}
	example := regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(read(t, "../docs/gateway.md"))[1]
	if cfg, err := LoadConfig(config.Loader{Env: func(string) (string, bool) { return "0123456789abcdef", true }}, example); err != nil || cfg.Auth == nil {
		t.Errorf("the manual's config gives %v, %v", cfg, err)
	}
	published, err := schema.Compile(read(t, "../docs/config.schema.json"))
	if err == nil {
		err = published.Validate(example)
	}
	if err != nil {
		t.Errorf("the schema refuses the manual's config: %v", err)
	}
}

func TestTheSchemaHasEveryKeyAndItsDefault(t *testing.T) {
	type object struct {
		Properties map[string]struct{ Default json.RawMessage }
	}
	var root struct {
		Properties map[string]object
		Defs       map[string]object `json:"$defs"`
	}
	if err := json.Unmarshal(read(t, "../docs/config.schema.json"), &root); err != nil {
		t.Fatal(err)
	}
	maps.Copy(root.Properties, root.Defs)
	for name, value := range map[string]any{
		"auth": Auth{}, "authorization": Authorization{}, "profile": Profile{}, "rule": Rule{}, "audit": Audit{}, "gateway": Settings{},
	} {
		var keys []string
		for field := range reflect.TypeOf(value).Fields() {
			if key := field.Tag.Get("json"); key != "-" {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		if got := slices.Sorted(maps.Keys(root.Properties[name].Properties)); !slices.Equal(got, keys) {
			t.Errorf("the schema gives %s the keys %v, want %v", name, got, keys)
		}
	}

	defaults := map[string]json.RawMessage{}
	for key, property := range root.Properties["gateway"].Properties {
		if property.Default != nil {
			defaults[key] = property.Default
		}
	}
	var got Settings
	if err := json.Unmarshal(serve.Encode(defaults), &got); err != nil || !reflect.DeepEqual(got, Settings{}.withDefaults()) {
		t.Errorf("the schema's defaults are %+v, %v", got, err)
	}
}
