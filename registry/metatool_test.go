package registry_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

// MetaTool is a public set of tools and model-generated queries, by Yue Huang and
// others: https://github.com/HowieHwong/MetaTool. None of it is in this repository.
type metaTool struct {
	descriptions map[string]string // by tool
	queries      []metaQuery       // in the order of their hashes, which mixes the data's styles of query
}

// metaQuery is a distinct query. A few are listed for several tools, and any of those is right.
type metaQuery struct {
	text  string
	right []string
}

func readMetaTool(t testing.TB) metaTool {
	dir := os.Getenv("MCPVISOR_METATOOL_DIR")
	if dir == "" {
		t.Skip("set MCPVISOR_METATOOL_DIR to a checkout of github.com/HowieHwong/MetaTool")
	}
	var data metaTool
	descriptions := must(os.ReadFile(filepath.Join(dir, "dataset", "plugin_des.json")))
	if err := json.Unmarshal(descriptions, &data.descriptions); err != nil {
		t.Fatal(err)
	}

	table := must(os.ReadFile(filepath.Join(dir, "dataset", "data", "all_clean_data.csv")))
	rows := must(csv.NewReader(bytes.NewReader(table)).ReadAll())
	byHash := map[string]metaQuery{}
	for _, row := range rows[1:] {
		text, tool := row[0], row[1]
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		byHash[hash] = metaQuery{text, append(byHash[hash].right, tool)}
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		data.queries = append(data.queries, byHash[hash])
	}
	return data
}

// isHeldOut splits the tools in two by their names. A query goes with its tools, and
// is held out if any of them is. Never change the ranking for the held-out part.
func isHeldOut(tool string) bool { return sha256.Sum256([]byte(tool))[0]%2 == 1 }

// takeExamples returns up to n queries for each tool, and the queries that are left.
func (data metaTool) takeExamples(n int) (examples map[string][]string, rest []metaQuery) {
	examples = map[string][]string{}
	for _, q := range data.queries {
		tool := q.right[0]
		if len(examples[tool]) < n {
			examples[tool] = append(examples[tool], q.text)
		} else {
			rest = append(rest, q)
		}
	}
	return examples, rest
}

// metaServer has all of MetaTool's tools. No query has its name as a word.
const metaServer = "s0"

func (data metaTool) tools(examples map[string][]string) (tools []commands.Tool) {
	for name, description := range data.descriptions {
		t := tool(metaServer, name, description)
		t.Examples = examples[name]
		tools = append(tools, t)
	}
	return tools
}

// tally counts searches by where they put a right tool.
type tally struct{ queries, first, five int }

// add takes the place of the first right tool among five hits, or -1.
func (c *tally) add(place int) {
	c.queries++
	if place == 0 {
		c.first++
	}
	if place >= 0 {
		c.five++
	}
}

func (c *tally) percent(count int) float64 { return 100 * float64(count) / float64(c.queries) }

func (c *tally) String() string {
	return fmt.Sprintf("%d queries, a right tool first for %.1f%%, in the first five for %.1f%%", c.queries, c.percent(c.first), c.percent(c.five))
}

// searchAll runs each query over all the tools, and logs the counts of each part.
// It returns the percentage of held-out queries with a right tool in the first five.
func searchAll(t *testing.T, title string, tools []commands.Tool, queries []metaQuery) float64 {
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(tools...))})
	var tuning, heldOut, all tally
	for _, q := range queries {
		page := must(reg.Search(t.Context(), registry.Query{Text: q.text, Limit: 5}))
		place := slices.IndexFunc(hitNames(page), func(name string) bool {
			return slices.Contains(q.right, strings.TrimPrefix(name, metaServer+"__"))
		})
		all.add(place)
		if slices.ContainsFunc(q.right, isHeldOut) {
			heldOut.add(place)
		} else {
			tuning.add(place)
		}
	}
	if heldOut.queries == 0 {
		t.Fatalf("%s: no query is held out", title)
	}
	t.Logf("%s\ntuning:   %v\nheld out: %v\nall:      %v", title, &tuning, &heldOut, &all)
	return heldOut.percent(heldOut.five)
}

func TestMetaToolSet(t *testing.T) {
	data := readMetaTool(t)
	plain := data.tools(nil)
	examples, rest := data.takeExamples(3)

	t.Run("descriptions", func(t *testing.T) {
		if five := searchAll(t, "all queries", plain, data.queries); five < 67 {
			t.Error("want at least 67% of the held-out queries in the first five")
		}
	})

	t.Run("examples", func(t *testing.T) {
		before := searchAll(t, "the other queries, with no examples", plain, rest)
		after := searchAll(t, "the other queries, with three examples for each tool", data.tools(examples), rest)
		if after < before+5 {
			t.Error("want examples to gain at least 5 points")
		}
	})

	// A tool with examples fits more queries, also those that are meant for a tool without.
	t.Run("examples for half of the tools", func(t *testing.T) {
		some := maps.Clone(examples)
		maps.DeleteFunc(some, func(tool string, _ []string) bool { return sha256.Sum256([]byte(tool))[1]%2 == 0 })
		var with, without []metaQuery
		for _, q := range rest {
			if some[q.right[0]] != nil {
				with = append(with, q)
			} else {
				without = append(without, q)
			}
		}
		mixed := data.tools(some)
		gain := -searchAll(t, "tools that get examples, before", plain, with)
		gain += searchAll(t, "tools that get examples, after", mixed, with)
		loss := searchAll(t, "tools that get none, before", plain, without)
		loss -= searchAll(t, "tools that get none, after", mixed, without)
		if loss >= gain {
			t.Errorf("the tools with examples gain %.1f points, but the others lose %.1f", gain, loss)
		}
	})
}
