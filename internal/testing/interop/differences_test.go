//go:build interop && unix

package interop_test

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// difference is a way in which the gateway is known not to be transparent. The manual has the same titles and reasons.
type difference struct {
	title, reason string
	// when says in which comparisons it may occur. nil is all.
	when func(comparison) bool
	// at and through are regular expressions for the whole place of a mismatch, and for what the gateway has there.
	at, through string
	// byChance says that it depends on timing, so that a run may go without it.
	byChance bool
}

func amongOthers(c comparison) bool { return !c.path.alone }

// acrossEras is a modern client of a legacy server, which has no direct connection at all.
func acrossEras(c comparison) bool { return c.client.modern && !c.scenario.modern }

var differences = []difference{
	{
		title:  "The server's name is the gateway's",
		reason: "The gateway stands for all its servers.",
		when:   amongOthers,
		at:     `handshake\.serverInfo\.\w+|.*\._meta\.io\.modelcontextprotocol/serverInfo\.\w+`, through: `.*`,
	},
	{
		title:  "All capabilities are declared",
		reason: "A reload can bring a server that has them.",
		when:   amongOthers,
		at:     `handshake\.capabilities\.(completions|logging|prompts|resources|resources\.subscribe|tasks)`, through: `\{.*\}|true`,
	},
	{
		title:  "All capabilities are declared",
		reason: "A reload can bring a server that has them.",
		when:   amongOthers,
		at:     `handshake\.capabilities\.extensions`, through: `\{"io\.modelcontextprotocol/tasks":\{\}\}`,
	},
	{
		title:  "A slow server's instructions are missed",
		reason: "The handshake waits only 0.8 s, so that one server cannot hold up the others.",
		when:   amongOthers,
		at:     `handshake\.instructions`, through: absent, byChance: true,
	},
	{
		title:  "An unknown tool or prompt gets the gateway's error, -32602",
		reason: "It must look like one that the caller's profile hides.",
		at:     `unknown tool\.(result|error)|unknown prompt\.error\.message`, through: absent + `|.*unknown (tool|prompt) .*`,
	},
	{
		title:  "On Linux, a server has the variable `MCPVISOR_TREE`",
		reason: "It marks the helpers that must end with the server.",
		at:     `get-env\.MCPVISOR_TREE`, through: `"[\d:]+"`,
		byChance: runtime.GOOS != "linux",
	},
	{
		title:  "Each call asks the server for progress",
		reason: "Progress holds off the call's timeout. The client gets it only if it asked.",
		at:     `_meta of (tools/call|prompts/get|resources/read)\._meta\.progressToken`, through: `\d+`,
	},
	{
		title:  "A listing's `_meta` does not reach the server",
		reason: "The gateway lists for itself, and keeps the answer for later requests.",
		at:     `_meta of resources/list\._meta`, through: absent,
	},
	{
		title:  "The server's log level is always `debug`",
		reason: "Clients with different levels can share an instance. The gateway applies each client's level.",
		at:     `server's log level\.level`, through: `"debug"`,
	},
	{
		title:  "A tool that requires a task is `optional` to a client that does not declare `tasks`",
		reason: "The gateway runs the task for it. The TypeScript SDK 1.x would refuse the call.",
		when:   func(c comparison) bool { return c.client.sdk != 1 || c.scenario.name != "everything" },
		at:     `tools\.result\.tools\.\d+\.execution\.taskSupport`, through: `"optional"`,
	},
	{
		title:  "A task's status notifications are not passed on",
		reason: "They are optional, and the protocol has clients poll.",
		at:     `task's notifications\.last`, through: `"nothing came"`,
	},
	{
		title:  "The list of tasks, and errors about a task's id or state, are in the gateway's words",
		reason: "It gives out its own ids, and shows each user only their own tasks. The error codes are the same.",
		at:     `list of tasks\.result\._meta|(unknown task|cancelling a finished task)\.error\.message`, through: absent + `|"the task .*"`,
	},
	{
		title:  "Tasks are declared as an extension",
		reason: "That is their form in protocol 2026-07-28.",
		when:   acrossEras,
		at:     `handshake\.capabilities\.(tasks|extensions)`, through: absent + `|\{"io\.modelcontextprotocol/tasks":\{\}\}`,
	},
	{
		title:  "Messages have the members of protocol 2026-07-28",
		reason: "That protocol requires them, and a legacy server does not send them.",
		when:   acrossEras,
		at:     `handshake\.protocolVersion|.*\.result\.(resultType|ttlMs|cacheScope)`, through: `"2026-07-28"|"complete"|0|"private"`,
	},
	{
		title:  "Messages have the members of protocol 2026-07-28",
		reason: "That protocol requires them, and a legacy server does not send them.",
		when:   acrossEras,
		at:     `.*\.(result|update|change)\._meta`, through: `\{"io\.modelcontextprotocol/(serverInfo":\{[^{}]*\}|subscriptionId":"[^"]*")\}`,
	},
	{
		title:  "A URL question has no `elicitationId`",
		reason: "That protocol has no such member.",
		when:   acrossEras,
		at:     `URL\.questions\.0\.params\.elicitationId`, through: absent,
	},
	{
		title:  "The error -32042 becomes -32603, with the URLs in its message",
		reason: "That protocol has no such code.",
		when:   acrossEras,
		at:     `URL as an error\.error\.(code|message)`, through: `-32603|".*https://.*"`,
	},
	{
		title:  "A cancellation over HTTP loses its reason",
		reason: "A modern client cancels by hanging up, which carries none.",
		when:   func(c comparison) bool { return acrossEras(c) && c.path.http },
		at:     `cancellation\.reason`, through: `"the caller stopped waiting"`,
	},
	{
		title: "Without a token, a cancelled call blocks questions over HTTP until its timeout is over",
		reason: "The question could come from the cancelled call, and nothing says that both calls are one client's. " +
			"A token or stdio avoids this.",
		when: func(c comparison) bool { return acrossEras(c) && c.path.http },
		at:   `form after a cancellation\.(questions|result\.content)`, through: absent + `|.*User cancelled.*`,
	},
}

// explain returns the known difference that a mismatch is a case of, or nil.
func explain(c comparison, m mismatch) *difference {
	fits := func(pattern, text string) bool { return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(text) }
	for i, d := range differences {
		if (d.when == nil || d.when(c)) && fits(d.at, m.at) && fits(d.through, m.through) {
			return &differences[i]
		}
	}
	return nil
}

func TestTheManualListsTheKnownDifferences(t *testing.T) {
	page := string(must(os.ReadFile("../../../docs/transparency.md")))
	_, section, _ := strings.Cut(page, "\n## What differs\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := slices.DeleteFunc(strings.Split(section, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "| ") || line == "| difference | reason |" || line == "| --- | --- |"
	})

	var known []string
	for _, d := range differences {
		row := "| " + d.title + " | " + d.reason + " |"
		known = append(known, row)
		if !slices.Contains(rows, row) {
			t.Errorf("the manual lacks the row %s", row)
		}
	}
	for _, row := range rows {
		if !slices.Contains(known, row) {
			t.Errorf("the test knows nothing of the manual's row %s", row)
		}
	}
}
