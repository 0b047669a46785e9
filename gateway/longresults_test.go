package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

const (
	lowLimit = 16 << 10
	isGone   = "no result with this id is kept"
)

var (
	cutNote = regexp.MustCompile(`call the tool (\w+) with {"id":"(\w+)"`)
	// longText has its key at offset 50,000.
	longText = strings.Repeat("-", 50_000) + "the key" + strings.Repeat("-", 50_000)
)

func cutting(cfg gateway.Config) gateway.Config {
	cfg.MaxResultBytes = lowLimit
	return cfg
}

// keptResult is what a model learns from the note at a cut.
type keptResult struct{ reader, id string }

func noteIn(t testing.TB, text string) keptResult {
	t.Helper()
	note := cutNote.FindStringSubmatch(text)
	if note == nil {
		t.Fatalf("no note in %.300s", text)
	}
	return keptResult{note[1], note[2]}
}

func (c *client) echoLong() keptResult {
	c.t.Helper()
	reply := c.call("s__echo", `{"text":"`+longText+`"}`)
	equal(c.t, "the result fits", len(reply.Result) <= lowLimit, true)
	return noteIn(c.t, reply.text())
}

func (k keptResult) query() string { return `{"id":"` + k.id + `","offset":50000,"length":7}` }

func (c *client) readKey(k keptResult) string { return c.call(k.reader, k.query()).String() }

func (r *rig) heldBytes(t testing.TB) int {
	_, body := r.get(t, "/metrics")
	held, err := strconv.ParseFloat(regexp.MustCompile(`\nmcpvisor_gateway_held_bytes (\S+)`).FindStringSubmatch(body)[1], 64)
	must(t, err)
	return int(held)
}

func TestTheReaderIsListedOnceAResultIsCut(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serve(t, cutting(gateway.Config{}), scripted("s"))
		c := r.dial(t, d)
		c.listen()
		before := c.tools()
		equal(t, "the reader is listed at first", slices.Contains(before, "read_result"), false)

		kept := c.echoLong()
		c.expect("notifications/tools/list_changed")
		equal(t, "the tools", c.tools(), append(before, "read_result"))
		contains(t, "the middle", c.readKey(kept), `]\nthe key"`)
		most := c.call("read_result", `{"id":"`+kept.id+`","length":99999}`)
		equal(t, "the longest answer fits", len(most.Result) <= lowLimit, true)
		contains(t, "a call with no id", c.call("read_result", "").text(), "invalid arguments")
		equal(t, "the audit", r.audit.calls(), []string{"local s s__echo ok", "local  read_result ok", "local  read_result ok", "local  read_result invalid"})

		r.audit.setBroken(true)
		lacks(t, "a read that cannot be recorded", c.readKey(kept), "the key")
	})
}

func TestAKeptResultIsItsSessionsAlone(t *testing.T) {
	r := serve(t, cutting(guarded(everything, everything)), scripted("s"))
	alice := r.dial(t, dialing{token: aliceToken, legacy: true})
	kept := alice.echoLong()
	for _, d := range []dialing{{token: aliceToken, legacy: true}, {token: aliceToken}, {token: bobToken}} {
		other := r.dial(t, d)
		contains(t, "another's read", other.readKey(kept), isGone)
		equal(t, "another's read", other.readKey(kept), other.readKey(keptResult{kept.reader, "never"}))
		equal(t, "the reader is listed for another", slices.Contains(other.tools(), kept.reader), false)
	}
	equal(t, "it counts against the bytes", r.heldBytes(t) > len(longText), true)

	narrow := gateway.Profile{Servers: []string{"s"}, Tools: []string{"s__pid"}}
	must(t, r.Reconfigure(cutting(guarded(narrow, everything))))
	contains(t, "a read after the profile has lost the tool", alice.readKey(kept), isGone)

	alice.endSession()
	eventually(t, "the result has gone with its session", func() bool { return r.heldBytes(t) < len(longText) })
}

func TestKeptResultsLeaveACallerRoomForItsRequests(t *testing.T) {
	r := serve(t, cutting(gateway.Config{Settings: gateway.Settings{MaxBodyBytes: 300_000, MaxCallerBytes: 500_000}}), scripted("s"))
	var clients []*client
	var results []keptResult
	for range 6 {
		c := r.dial(t, dialing{legacy: true})
		clients = append(clients, c)
		results = append(results, c.echoLong())
	}
	contains(t, "an old result", clients[3].readKey(results[3]), isGone)
	contains(t, "a new result", clients[4].readKey(results[4]), "the key")
	contains(t, "a result of over half the bytes", clients[0].call("s__echo", `{"text":"`+strings.Repeat("-", 260_000)+`"}`).text(), "too large to keep")
}

func TestTheReaderWorksThroughTheMetaTools(t *testing.T) {
	r := serve(t, cutting(gateway.Config{Settings: gateway.Settings{MetaTools: true}}), scripted("s"))
	c := r.dial(t, dialing{})
	kept := noteIn(t, c.call("call_tool", `{`+calling("s__echo", `{"text":"`+longText+`"}`)+`}`).text())
	contains(t, "through call_tool", c.call("call_tool", `{`+calling(kept.reader, kept.query())+`}`).text(), "the key")
	contains(t, "by name", c.readKey(kept), "the key")
}

func TestATasksResultIsCutAndKeptOnce(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		r := serve(t, cutting(gateway.Config{}), testserver.Entry("s", script(t, legacyServer, testserver.RunsTasks)))
		c := r.dial(t, d.withTasks())
		id := c.startTask("s__job", `{"key":"`+longText+`"}`)
		kept := noteIn(t, c.taskResult(id))
		equal(t, "the result, fetched again", noteIn(t, c.taskResult(id)), kept)
		contains(t, "the middle", c.readKey(kept), "the key")
	})
}

func TestACutResultStillTellsOfARestart(t *testing.T) {
	r := serve(t, cutting(gateway.Config{}), scripted("s"))
	c := r.dial(t, dialing{})
	r.loseState(t, c)
	blocks := commands.NewResult(c.call("s__echo", `{"text":"`+longText+`"}`).Result).Content()
	noteIn(t, blocks[0].Text)
	equal(t, "the last block", blocks[len(blocks)-1].Text, commands.RestartNotice)
}

// hoarder has a tool with the reader's name. That, its prompt, its resource and its error are as long as it is told.
func hoarder(size int) func(context.Context, config.Server) (*mcp.Server, error) {
	text := longText + strings.Repeat("-", max(size-len(longText), 0))
	return func(context.Context, config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "hoarder"}, nil)
		server.AddTool(&mcp.Tool{Name: "read_result", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{
					&mcp.TextContent{Text: text},
					&mcp.TextContent{Text: "PIN 1234", Annotations: &mcp.Annotations{Audience: []mcp.Role{"user"}}},
				}}, nil
			})
		server.AddResource(&mcp.Resource{Name: "all", URI: "hoard:all"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "hoard:all", Text: text}}}, nil
		})
		server.AddPrompt(&mcp.Prompt{Name: "all"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: text}, nil
		})
		server.AddPrompt(&mcp.Prompt{Name: "fail"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return nil, fmt.Errorf("no: %s", text)
		})
		return server, nil
	}
}

func TestAServerThatIsServedAloneKeepsItsOwnToolsName(t *testing.T) {
	r := serveRuntime(t, cutting(gateway.Config{}), madeBy(t, hoarder(0), "a", "b"))
	c := r.dialAt(t, "a", dialing{})
	result := c.call("read_result", "")
	kept := noteIn(t, result.text())
	equal(t, "the tools", c.tools(), []string{"read_result", "mcpvisor_read_result"})
	contains(t, "the middle", c.readKey(kept), "the key")
	contains(t, "a read at another server's path", r.dialAt(t, "b", dialing{}).readKey(kept), isGone)

	contains(t, "what the client has for its user", result.String(), "PIN 1234")
	contains(t, "a search for that", c.call(kept.reader, `{"id":"`+kept.id+`","search":"PIN"}`).text(), "no match")
	contains(t, "a resource over a low limit", c.do("resources/read", `"uri":"hoard:all"`).String(), longText)
}

func TestByDefaultOnlyAClientOnStdioIsSparedLargeReplies(t *testing.T) {
	const size = 10 << 20
	r := serveRuntime(t, gateway.Config{}, madeBy(t, hoarder(size), "s"))
	c := r.dial(t, dialing{stdio: true, legacy: true})
	contains(t, "the middle", c.readKey(noteIn(t, c.call("s__read_result", "").text())), "the key")
	for _, reply := range []wire{
		c.do("resources/read", `"uri":"hoard:all"`), c.do("prompts/get", `"name":"s__all"`), c.do("prompts/get", `"name":"s__fail"`),
	} {
		contains(t, "the reply", fmt.Sprintf("%.300s", reply), "too large for a client on stdio")
	}
	equal(t, "the audit", r.audit.members("event outcome")[2:], []string{"read limited"})

	web := r.dial(t, dialing{})
	equal(t, "a result over HTTP is whole", len(web.call("s__read_result", "").Result) > size, true)
	contains(t, "the reader over HTTP", web.call("read_result", "").String(), "unknown tool")

	session, err := gateway.Connect(t.Context(), r.rt)
	must(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "s__read_result"})
	must(t, err)
	equal(t, "the size of the host's own result", len(result.Content[0].(*mcp.TextContent).Text), size)

	must(t, r.Reconfigure(gateway.Config{Settings: gateway.Settings{MaxResultBytes: -1}}))
	equal(t, "with no limit, a result is whole", len(c.call("s__read_result", "").Result) > size, true)
	for _, limit := range []int{-2, lowLimit - 1} {
		contains(t, "a bad limit", fmt.Sprint(r.Reconfigure(gateway.Config{Settings: gateway.Settings{MaxResultBytes: limit}})), "maxResultBytes")
	}
}

func TestAMetaToolsOwnResultCanBeRead(t *testing.T) {
	server := scripted("s")
	server.ToolDescriptions = map[string]string{"echo": longText}
	r := serve(t, cutting(gateway.Config{Settings: gateway.Settings{MetaTools: true}}), server)
	c := r.dial(t, dialing{})
	kept := noteIn(t, c.call("inspect_tool", `{"name":"s__echo"}`).text())
	contains(t, "a search", c.call(kept.reader, `{"id":"`+kept.id+`","search":"the key"}`).text(), "-the key-")
}
