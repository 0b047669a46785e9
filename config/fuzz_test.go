package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func FuzzParse(f *testing.F) {
	for _, archive := range fixtures(f) {
		for _, file := range archive.Files {
			f.Add(file.Data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if lower := fold(string(data)); strings.Contains(lower, "file:") || strings.Contains(lower, "envfile") {
			t.Skip("it could name any file of the machine")
		}
		agreesWithTheLibraries(t, data)
		servers, err := testLoader.Load(data)
		if err != nil {
			return
		}
		if !slices.IsSortedFunc(servers, func(a, b Server) int { return strings.Compare(a.Name, b.Name) }) {
			t.Errorf("not sorted: %v", servers)
		}
		for _, s := range servers {
			if (s.Validate() == nil) != (len(s.Problems) == 0) {
				t.Errorf("%v: Validate gives %v, Problems %q", s, s.Validate(), s.Problems)
			}
		}
		equal(t, describe(load(t, testLoader, data)), describe(servers))
		equal(t, describe(load(t, testLoader, servers)), describe(servers))
	})
}

// agreesWithTheLibraries checks our trees against those of Unmarshal.
func agreesWithTheLibraries(t *testing.T, data []byte) {
	var want, got any
	var d document
	// A JSON array such as [""] is also the header of a TOML table, and is read as that.
	isArray := bytes.HasPrefix(bytes.TrimSpace(data), []byte("["))
	if dec := json.NewDecoder(bytes.NewReader(data)); json.Valid(data) && !isArray && d.decode(data) == nil {
		dec.UseNumber()
		_ = dec.Decode(&want)
		got = d.root
	} else if toml.Unmarshal(data, &want) == nil {
		err := d.decodeTOML(data)
		if err != nil && !strings.Contains(err.Error(), "empty") && !strings.Contains(err.Error(), "nested") {
			t.Errorf("valid TOML is refused: %v", err)
		}
		return
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, format := range []struct{ name, start, entry, end string }{
		{"json", `{"mcpServers": {`, `"s%d": {"command": "npx", "args": ["-y", "pkg"], "env": {"K": "${TOKEN}"}, "timeout": 60},`, `}}`},
		{"toml", "", "[mcp_servers.s%d]\ncommand = 'npx'\nargs = ['-y', 'pkg']\nenv = {K = '${TOKEN}'}\ntool_timeout_sec = 60\n", ""},
	} {
		for _, n := range []int{10, 1000, 10_000, 100_000} {
			data := []byte(format.start)
			for i := range n {
				data = fmt.Appendf(data, format.entry, i)
			}
			data = append(data, format.end...)
			b.Run(fmt.Sprint(format.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					load(b, testLoader, data)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/server")
			})
		}
	}
}
