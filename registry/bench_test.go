package registry_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

const writeSchema = `{"type":"object","properties":{"path":{"type":"string","minLength":1},"content":{"type":"string"},
	"mode":{"enum":["create","append"]},"lines":{"type":"array","items":{"type":"integer"}}},"required":["path"],"additionalProperties":false}`

// synthetic returns n tools, 20 to a server, and queries, all in words with Zipf's distribution.
func synthetic(n int) (tools []commands.Tool, queries []string) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 4, 20_000)
	phrase := func(length int, between string) string {
		words := make([]string, length)
		for i := range words {
			words[i] = fmt.Sprintf("w%dx", zipf.Uint64())
		}
		return strings.Join(words, between)
	}
	for i := range n {
		t := tool(fmt.Sprint("s", i/20), fmt.Sprint(phrase(2, "_"), "_", i%20), phrase(8, " ")+". "+phrase(30, " "))
		t.InputSchema = raw(writeSchema)
		tools = append(tools, t)
	}
	for range 200 {
		queries = append(queries, phrase(5, " "))
	}
	return tools, queries
}

func benchmarkSearch(b *testing.B, reg *registry.Registry, queries []string) {
	must(reg.Search(b.Context(), registry.Query{Text: "build the index"}))
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		must(reg.Search(b.Context(), registry.Query{Text: queries[len(times)%len(queries)]}))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "median-ns")
}

func BenchmarkCatalogue(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			tools, queries := synthetic(n)
			src := newSource(tools...)
			reg := newRegistry(b, registry.Config{Source: sourceOf(src)})
			run := func(name string, step func()) {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						step()
					}
				})
			}
			b.Run("search", func(b *testing.B) { benchmarkSearch(b, reg, queries) })
			run("list", func() { reg.List(b.Context()) })
			run("invoke", func() { must(reg.Invoke(b.Context(), tools[n/2].Name, raw(`{"path":"a.txt"}`))) })
			run("change+search", func() {
				src.set("s0", slices.Clone(tools[:20])...)
				must(reg.Search(b.Context(), registry.Query{Text: queries[0]}))
			})
			run("new", func() { must(registry.New(registry.Config{Policy: registry.AllowRegistered(), Source: sourceOf(src)})) })
			run("new+search", func() {
				fresh := must(registry.New(registry.Config{Policy: registry.AllowRegistered(), Source: sourceOf(src)}))
				must(fresh.Search(b.Context(), registry.Query{Text: queries[0]}))
			})
		})
	}
}

// BenchmarkExamples shows what three examples for each tool cost a search and the index.
func BenchmarkExamples(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		for _, examples := range []int{0, 3} {
			tools, queries := synthetic(n)
			for i := range tools {
				// Each example has the ten words of two queries.
				for j := range examples {
					tools[i].Examples = append(tools[i].Examples, queries[(i+j)%100]+" "+queries[100+(i*3+j)%100])
				}
			}
			src := newSource(tools...)
			b.Run(fmt.Sprint(n, "/", examples, "/search"), func(b *testing.B) {
				benchmarkSearch(b, newRegistry(b, registry.Config{Source: sourceOf(src)}), queries)
			})
			b.Run(fmt.Sprint(n, "/", examples, "/new+search"), func(b *testing.B) {
				for b.Loop() {
					fresh := must(registry.New(registry.Config{Policy: registry.AllowRegistered(), Source: sourceOf(src)}))
					must(fresh.Search(b.Context(), registry.Query{Text: queries[0]}))
				}
			})
		}
	}
}

func BenchmarkInvoke(b *testing.B) {
	tools, _ := synthetic(1)
	reg := newRegistry(b, registry.Config{Source: sourceOf(newSource(tools...))})
	const line = "\tif err := run(ctx, \"naïve\"); err != nil { return wrap(err) }\n"
	for _, size := range []int{64, 16 << 10, 1 << 20, 10 << 20} {
		for kind, args := range map[string]map[string]any{
			"text":    {"path": "main.go", "content": strings.Repeat(line, size/len(line))},
			"numbers": {"path": "main.go", "lines": slices.Repeat([]int{1234567}, size/8)},
		} {
			encoded := must(json.Marshal(args))
			b.Run(fmt.Sprint(kind, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(encoded)))
				b.ReportAllocs()
				for b.Loop() {
					must(reg.Invoke(b.Context(), tools[0].Name, encoded))
				}
			})
		}
	}
}
