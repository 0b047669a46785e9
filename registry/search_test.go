package registry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestRanking(t *testing.T) {
	paint := tool("art", "paint", "Paint a wall.")
	paint.InputSchema = raw(`{"additionalProperties":false,"properties":{"x":true,"colour":{"anyOf":[{"enum":["vermilion"]}]}}}`)
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(
		paint, tool("fs", "read_file", "Read a file."), tool("fs", "read", "Get bytes."), tool("fs", "delete_directory", "Delete a directory."),
		tool("web", "takeScreenshot", "Capture the page."), tool("web", "getHTTPHeaders", ""), tool("cn", "t", "查询天气预报"), tool("de", "t", "Größe ÄNDERN"),
	))})
	for query, want := range map[string]string{
		"reading files": "fs__read_file", "READ": "fs__read", "fs__read": "fs__read", "remove the folder": "fs__delete_directory",
		"screen shot": "web__takeScreenshot", "scree": "web__takeScreenshot", "http header": "web__getHTTPHeaders",
		"vermilion": "art__paint", "明天的天气": "cn__t", "ändern": "de__t", "zebra": "", "the": "", "?!": "",
	} {
		if got := hitNames(must(reg.Search(t.Context(), registry.Query{Text: query, Limit: 1}))); strings.Join(got, "") != want {
			t.Errorf("%q: got %q, want %q", query, got, want)
		}
	}
	_, err := reg.Search(t.Context(), registry.Query{Text: strings.Repeat("x", 5000)})
	wantError(t, err, "at most 4096 bytes", commands.ErrInvalidArguments)
}

func found(t *testing.T, query string, tools ...commands.Tool) string {
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(tools...))})
	return strings.Join(hitNames(must(reg.Search(t.Context(), registry.Query{Text: query}))), " ")
}

func TestAnExampleCountsLessThanADescription(t *testing.T) {
	byExample := tool("s", "a", "Paint.")
	byExample.Examples = []string{"mend", "fence"}
	if got := found(t, "fence", byExample, tool("s", "b", "Build fence."), tool("s", "c", "Sweep.")); got != "s__b s__a" {
		t.Errorf("got %q", got)
	}
}

func TestAWordFindsTheWordThatItStartsWith(t *testing.T) {
	tools := []commands.Tool{tool("s", "a", "Finance."), tool("s", "b", "Financial."), tool("s", "c", "Fin.")}
	if got := found(t, "financial", tools...); got != "s__b s__a" {
		t.Errorf("got %q", got)
	}
}

func TestSynonymsCountLessInALongQuery(t *testing.T) {
	tools := []commands.Tool{tool("s", "a", "Delete directory."), tool("s", "b", "Trim hedge.")}
	for query, want := range map[string]string{
		"remove folder hedge": "s__a s__b",
		"remove folder hedge one sunny morning before breakfast while neighbours sleep": "s__b s__a",
	} {
		if got := found(t, query, tools...); got != want {
			t.Errorf("%q: got %q", query, got)
		}
	}
}

func TestOnlyASummaryOfItsOwnIsSearched(t *testing.T) {
	// They have the same words, so the order is by name.
	if got := found(t, "fence", tool("s", "a", "Paint. Fence."), tool("s", "b", "Fence. Paint.")); got != "s__a s__b" {
		t.Errorf("the first sentence counts twice: got %q", got)
	}
	own := echo("own")
	own.Summary, own.Description = "Mend a fence.", "Needs nails."
	reg := newRegistry(t, registry.Config{Operations: []registry.Operation{own}})
	if page := must(reg.Search(t.Context(), registry.Query{Text: "fence"})); len(page.Hits) != 1 {
		t.Errorf("a summary of its own: got %v", page)
	}
}

func widgets(server string, n int) (tools []commands.Tool) {
	for i := range n {
		tools = append(tools, tool(server, fmt.Sprintf("t%03d", i), "Widget."))
	}
	return tools
}

func allPages(ctx context.Context, reg *registry.Registry, q registry.Query) (names []string) {
	for {
		page := must(reg.Search(ctx, q))
		names = append(names, hitNames(page)...)
		q.Cursor = page.Next
		if q.Cursor == "" {
			return names
		}
	}
}

func TestPagesHoldEachVisibleOperationOnce(t *testing.T) {
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(append(widgets("b", 100), widgets("a", 100)...)...)), Policy: perUser().Allow("*0")})
	var want []string
	for _, op := range reg.List(t.Context()) {
		want = append(want, op.Name)
	}
	if len(want) != 20 || !slices.IsSorted(want) {
		t.Fatalf("listed %q", want)
	}
	for _, text := range []string{"", "widget"} {
		for _, limit := range []int{1, 7, 10, 20, 1000} {
			if got := allPages(t.Context(), reg, registry.Query{Text: text, Limit: limit}); !slices.Equal(got, want) {
				t.Errorf("%q by %d: got %q", text, limit, got)
			}
			if got := allPages(t.Context(), reg, registry.Query{Text: text, Group: "b", Limit: limit}); !slices.Equal(got, want[10:]) {
				t.Errorf("%q in b by %d: got %q", text, limit, got)
			}
		}
	}
}

func TestACursorIsBoundToItsSearch(t *testing.T) {
	cfg := registry.Config{Source: sourceOf(newSource(widgets("a", 20)...)), Policy: perUser()}
	reg := newRegistry(t, cfg)
	next := must(reg.Search(t.Context(), registry.Query{Text: "widget"})).Next
	for _, q := range []registry.Query{
		{Text: "widgets", Cursor: next}, {Cursor: next}, {Text: "widget", Group: "a", Cursor: next}, {Text: "widget", Cursor: next[:20]}, {Cursor: "!"},
	} {
		_, err := reg.Search(t.Context(), q)
		wantError(t, err, "does not belong", registry.ErrInvalidCursor)
	}
	_, err := reg.Search(as(t.Context(), "other"), registry.Query{Text: "widget", Cursor: next})
	wantError(t, err, "does not belong", registry.ErrInvalidCursor)
	if page := must(newRegistry(t, cfg).Search(t.Context(), registry.Query{Text: "widget", Cursor: next})); page.Hits[0].Name != "a__t010" {
		t.Errorf("a replica went on with %v", page)
	}
}

func TestPagingThroughAChange(t *testing.T) {
	src := newSource(widgets("m", 3)...)
	reg := newRegistry(t, registry.Config{Source: sourceOf(src)})
	browse, ranked := registry.Query{Limit: 2}, registry.Query{Text: "widget", Limit: 2}
	browse.Cursor, ranked.Cursor = must(reg.Search(t.Context(), browse)).Next, must(reg.Search(t.Context(), ranked)).Next
	want := []string{"m__t002", "z__t000"}

	src.set("z", widgets("z", 1)...)
	if got := allPages(t.Context(), reg, ranked); !slices.Equal(got, want) {
		t.Errorf("after a change below the cursor: got %q", got)
	}
	src.set("a", widgets("a", 1)...)
	src.set("m", widgets("m", 3)[2:]...)
	if got := allPages(t.Context(), reg, browse); !slices.Equal(got, want) {
		t.Errorf("browsing: got %q", got)
	}
	_, err := reg.Search(t.Context(), ranked)
	wantError(t, err, "have changed", registry.ErrInvalidCursor)
}

func TestTheCatalogueFollowsItsSource(t *testing.T) {
	moving := tool("a", "moving", "Gadget.")
	src := newSource(moving, tool("steady", "t", ""), tool("steady", "shadowed", ""))
	reg := newRegistry(t, registry.Config{Source: sourceOf(src), Operations: []registry.Operation{echo("steady__shadowed")}})
	steady := must(reg.Inspect(t.Context(), "steady__t"))
	find := func() []registry.Hit { return must(reg.Search(t.Context(), registry.Query{Text: "gadget"})).Hits }
	find()

	moving.Server = "b"
	src.set("a")
	src.set("b", moving)
	if hits := find(); len(hits) != 1 || hits[0].Group != "b" {
		t.Errorf("after a move: %v", hits)
	}
	src.set("b")
	if _, err := reg.Invoke(t.Context(), moving.Name, nil); !errors.Is(err, commands.ErrUnknownTool) || len(find()) > 0 {
		t.Errorf("after removal: %v, %v", err, find())
	}
	if ops := reg.List(t.Context()); len(ops) != 2 || ops[0].Tool != nil || ops[1] != steady {
		t.Errorf("want the application's operation and the untouched tool, got %v", ops)
	}
}

func TestUseDuringChanges(t *testing.T) {
	src := newSource(widgets("steady", 5)...)
	reg := newRegistry(t, registry.Config{Source: sourceOf(src)})
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			server := fmt.Sprint("s", worker)
			for i := range 100 {
				src.set(server, widgets(server, i%5)...)
				if got := must(reg.Search(t.Context(), registry.Query{Text: "widget", Group: server})).Hits; len(got) != i%5 {
					t.Errorf("found %d of %d", len(got), i%5)
				}
				must(reg.Invoke(t.Context(), "steady__t001", nil))
			}
		})
	}
	wg.Wait()
}
