//go:build interop

package registry_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

type labelled struct {
	part, query string
	right       []string
}

func labelledQueries(t testing.TB) (all []labelled) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/queries.tsv")))) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); len(fields) == 3 {
			all = append(all, labelled{fields[0], fields[1], strings.Fields(fields[2])})
		} else if line[0] != '#' {
			t.Fatalf("bad line %q", line)
		}
	}
	return all
}

func TestRealCatalogues(t *testing.T) {
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(realTools(t)...))})
	ops := reg.List(t.Context())

	var allQueries, allFive int
	for _, part := range []string{"tuning", "held-out"} {
		t.Run("search/"+part, func(t *testing.T) {
			var queries, first, five int
			for _, q := range labelledQueries(t) {
				if q.part != part {
					continue
				}
				for _, name := range q.right {
					if _, err := reg.Inspect(t.Context(), name); err != nil {
						t.Errorf("the label of %q: %v", q.query, err)
					}
				}
				found := hitNames(must(reg.Search(t.Context(), registry.Query{Text: q.query, Limit: 5})))
				queries++
				switch rank := slices.IndexFunc(found, func(name string) bool { return slices.Contains(q.right, name) }); {
				case rank == 0:
					first++
					fallthrough
				case rank > 0:
					five++
				case part == "tuning": // the others stay unseen, so that nobody tunes to them
					t.Logf("missed %q: %v", q.query, found)
				}
			}
			t.Logf("%d queries over %d tools: right tool first for %d, in the first five for %d", queries, len(ops), first, five)
			allQueries += queries
			allFive += five
			// One held-out query is nearly two points, so a part has a lower floor than the whole.
			if queries < 50 || five*100 < queries*85 {
				t.Error("want at least 85% of at least 50")
			}
		})
	}
	if allFive*10 < allQueries*9 {
		t.Errorf("%d of %d queries have a right tool in the first five: want at least 90%%", allFive, allQueries)
	}

	t.Run("schemas", func(t *testing.T) {
		for _, op := range ops {
			if err := op.SchemaError(); err != nil {
				t.Errorf("%s: %v", op.Name, err)
			}
		}
		for _, p := range []llm.Provider{llm.OpenAI, llm.OpenAIResponses, llm.Anthropic, llm.Gemini} {
			if _, omitted := p.Tools(ops); omitted != nil {
				t.Errorf("provider %d: omitted %v", p, omitted)
			}
		}
	})

	t.Run("bytes", func(t *testing.T) {
		size := func(ops []*registry.Operation) int {
			tools, _ := llm.OpenAI.Tools(ops)
			return len(must(json.Marshal(tools)))
		}
		all, meta, pages, inspected := size(ops), size(reg.Meta().List(t.Context())), 0, 0
		queries := labelledQueries(t)
		for _, q := range queries {
			pages += len(must(reg.Meta().Invoke(t.Context(), registry.SearchTool, must(json.Marshal(map[string]string{"query": q.query})))).Text())
			inspected += len(must(reg.Inspect(t.Context(), q.right[0])).Definition())
		}
		t.Logf("definitions: %d bytes, meta-tools: %d; on average a search adds %d and an inspection %d", all, meta, pages/len(queries), inspected/len(queries))
		if meta*10 > all {
			t.Error("the meta-tools save less than 90%")
		}
	})
}

// BenchmarkSearchReal searches copies of the real catalogues, a group to a copy
// of a server, and reports the median over the labelled queries.
func BenchmarkSearchReal(b *testing.B) {
	tools := realTools(b)
	var texts []string
	for _, q := range labelledQueries(b) {
		texts = append(texts, q.query)
	}
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			copies := make([]commands.Tool, n)
			for i := range copies {
				copies[i] = tools[i%len(tools)]
				copies[i].Server += fmt.Sprint(i / len(tools))
				copies[i].Name = copies[i].Server + "__" + copies[i].OriginalName
			}
			benchmarkSearch(b, newRegistry(b, registry.Config{Source: sourceOf(newSource(copies...))}), texts)
		})
	}
}
