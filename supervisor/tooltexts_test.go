package supervisor_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const paintTool = `{"name":"paint","description":"Original.","inputSchema":{"type":"object","maximum":9007199254740993}}`

// describedFile returns a config file of one child server, with more keys for its entry.
func describedFile(t testing.TB, server config.Server, members string) string {
	entry, err := json.Marshal(map[string]any{"command": server.Command, "env": server.Env})
	mustDo(t, err)
	return `{"mcpServers": {"a": ` + strings.TrimSuffix(string(entry), "}") + members + `}}}`
}

func searchNames(t testing.TB, reg *registry.Registry, query string) string {
	page, err := reg.Search(t.Context(), registry.Query{Text: query})
	mustDo(t, err)
	var names []string
	for _, hit := range page.Hits {
		names = append(names, hit.Name)
	}
	return strings.Join(names, " ")
}

// shownForms returns each form in which a host or a model gets a__paint.
func shownForms(t *testing.T, rt *supervisor.Runtime, reg *registry.Registry) map[string]any {
	op, err := reg.Inspect(t.Context(), "a__paint")
	mustDo(t, err)
	page, err := reg.Search(t.Context(), registry.Query{Text: "a__paint", Limit: 1})
	mustDo(t, err)
	forModel, _ := llm.Anthropic.Tools([]*registry.Operation{op})
	return map[string]any{"rt.Tools": rt.Tools(), "operation": op, "definition": op.Definition(), "hit": page, "llm": forModel}
}

func TestAReloadChangesToolTextsWithoutARestart(t *testing.T) {
	server := testserver.Entry("a", listing(paintTool))
	rt, path := spawnFile(t, describedFile(t, server, ""))
	pid := waitState(t, rt, "a", commands.Connected).PID
	reg := registryOn(t, rt, registry.AllowRegistered())
	defer reg.Close()

	for _, step := range []struct{ members, description, finds, misses string }{
		{`, "toolDescriptions": {"paint": "Varnish."}`, "Varnish.", "varnish", "original"},
		{`, "toolDescriptions": {"paint": "Varnish."}, "toolExamples": {"paint": ["my fence"]}`, "Varnish.", "fence", "original"},
		{`, "toolDescriptions": {"paint": "Varnish."}, "toolExamples": {"paint": ["my shed"]}`, "Varnish.", "shed", "fence"},
		{``, "Original.", "original", "varnish shed"},
	} {
		saveFile(t, path, describedFile(t, server, step.members))
		changed(t, "[] [a] []")(rt.Reload(t.Context()))

		if found, missed := searchNames(t, reg, step.finds), searchNames(t, reg, step.misses); found != "a__paint" || missed != "" {
			t.Errorf("with %s: %q finds %q, and %q finds %q", step.members, step.finds, found, step.misses, missed)
		}
		for form, value := range shownForms(t, rt, reg) {
			shown, err := json.Marshal(value)
			mustDo(t, err)
			if !bytes.Contains(shown, []byte(step.description)) || bytes.Contains(shown, []byte("my fence")) {
				t.Errorf("with %s: %s is %s", step.members, form, shown)
			}
		}
		if tool, _ := rt.Tool("a__paint"); !bytes.Contains(tool.Raw, []byte("9007199254740993")) {
			t.Errorf("the rest of the definition has changed: %s", tool.Raw)
		}
		if now := statusOf(t, rt, "a").PID; now != pid {
			t.Errorf("with %s: the server was restarted", step.members)
		}
	}
}

func TestADescribedToolCanBeCalled(t *testing.T) {
	server := testserver.Entry("a", script(t))
	server.ToolDescriptions = map[string]string{"echo": "Say it again."}
	rt := spawnServers(t, server)
	waitState(t, rt, "a", commands.Connected)

	op, _ := rt.Operation("a__echo")
	result, err := op.Call(t.Context(), args(`{"text":"hello"}`))
	mustDo(t, err)
	if op.Description != "Say it again." || !strings.Contains(result.Text(), "hello") {
		t.Errorf("%q gave %q", op.Description, result.Text())
	}
}

func TestToolTextsForAMissingToolGiveAWarning(t *testing.T) {
	server := testserver.Entry("a", listing(paintTool))
	rt, path := spawnFile(t, describedFile(t, server, ""))
	waitState(t, rt, "a", commands.Connected)

	// The server has paint, though the entry drops it.
	saveFile(t, path, describedFile(t, server, `, "denyTools": ["paint"],
		"toolDescriptions": {"paint": "x", "a__echo": "x"}, "toolExamples": {"echo": ["x"], "pant": ["x"]}`))
	changed(t, "[] [a] []")(rt.Reload(t.Context()))
	want := []string{
		`"toolDescriptions" names "a__echo", but the server has no such tool: use its own name, without the prefix`,
		`"toolExamples" names "pant", but the server has no such tool: use its own name, without the prefix`,
	}
	if got := statusOf(t, rt, "a").Warnings; !slices.Equal(got, want) {
		t.Errorf("warnings = %q", got)
	}

	saveFile(t, path, describedFile(t, server, ""))
	changed(t, "[] [a] []")(rt.Reload(t.Context()))
	if got := statusOf(t, rt, "a").Warnings; len(got) > 0 {
		t.Errorf("after the mending, warnings = %q", got)
	}
}

func TestTheCacheKeepsTheServersOwnDescriptions(t *testing.T) {
	c := newCached(t)
	c.entry.ToolDescriptions = map[string]string{"paint": "Varnish."}
	c.entry.ToolExamples = map[string][]string{"paint": {"my fence"}}
	live := c.fill(listing(paintTool))
	if _, content := c.file(); bytes.Contains(content, []byte("Varnish")) || bytes.Contains(content, []byte("fence")) {
		t.Errorf("the cache holds %s", content)
	}
	if stored := c.stored(); !reflect.DeepEqual(stored, live) {
		t.Errorf("from the cache: %+v", stored)
	}

	c.entry.ToolDescriptions, c.entry.ToolExamples = nil, nil
	stored := c.stored()
	i := slices.IndexFunc(stored, func(tool commands.Tool) bool { return tool.Name == "a__paint" })
	if i < 0 || stored[i].Description != "Original." || stored[i].Examples != nil {
		t.Errorf("from the cache, for a plain entry: %+v", stored)
	}
}

// BenchmarkReloadToolTexts gives each tool of a running server a new description and three examples.
func BenchmarkReloadToolTexts(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var tools []string
			for i := range n {
				tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":"Original.","inputSchema":{}}`, i))
			}
			server := testserver.Entry("a", listing(tools...))
			var files [2]string
			for version := range files {
				descriptions, examples := map[string]string{}, map[string][]string{}
				for i := range n {
					name := fmt.Sprint("t", i)
					descriptions[name] = fmt.Sprint(strings.Repeat("Varnish a fence. ", 10), version)
					examples[name] = slices.Repeat([]string{"make the fence behind my shed last another winter"}, 3)
				}
				members, err := json.Marshal(map[string]any{"toolDescriptions": descriptions, "toolExamples": examples})
				mustDo(b, err)
				files[version] = describedFile(b, server, ","+string(members[1:len(members)-1]))
			}
			rt, path := spawnFile(b, files[0])
			waitState(b, rt, "a", commands.Connected)
			for i := 1; b.Loop(); i++ {
				saveFile(b, path, files[i%2])
				changed(b, "[] [a] []")(rt.Reload(b.Context()))
			}
		})
	}
}
