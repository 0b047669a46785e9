//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/zapslog"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

// hostJobs are the rows of the growth table for what agents and chat backends use.
func hostJobs() []growingJob {
	return []growingJob{
		{"`gateway.Connect`, listing 100 tools, and `Close`", 100, connecting},
		{"`gateway.Connect` and `Close` beside 100 open sessions", 100, connectingBesideOthers},
		{"a call of that session with a result of 16 KiB", 16 << 10, callingInSession},
		{"`Spawn` and `Close` with 10 servers faked by `supervisortest`", 10, faking},
		{"`CallTyped` with a result of 100 records", 100, callingTyped},
		{"a call with `WithTimeout`, beside 100 that are running", 100, callingWithTimeout},
		{"a call through 3 layers of middleware", 3, callingThroughMiddleware},
		{"a log entry of 5 fields, written to `slog` as JSON", 5, loggingToSlog},
		{"20 statuses to JSON and back", 20, repeatedThroughJSON(failedStatus)},
		{"20 events to JSON and back", 20, repeatedThroughJSON(commands.Event{Kind: commands.Reloaded, Err: failedStatus.Cause})},
		{"20 progress reports to JSON and back", 20, repeatedThroughJSON(commands.Progress{Done: 1, Total: 3, Message: "reading"})},
		{"20 questions to JSON and back", 20, repeatedThroughJSON(commands.Question{ID: "1", Message: "Who?", Schema: form(5)})},
		{"20 `config.Server`s to JSON and back", 20, repeatedThroughJSON(canned{}.entry("s").WithDefaults())},
		{"`Questions` with 20 open", 20, listingQuestions},
		{"`Answer` by id among 20 open questions", 20, answering},
		{"`Fields` of a form of 20, each with a `$ref`", 20, readingFields},
		{"a `FormError` for 20 wrong fields", 20, answeringWrongly},
		{"`Printable` on 16 KiB", 16 << 10, printing},
	}
}

func want(what string, got, wanted int) {
	if got != wanted {
		log.Panicf("%s: got %d, want %d", what, got, wanted)
	}
}

func connecting(tools int) contender {
	rt := spawn(supervisor.MCP().WithServers(canned{tools: tools}.entry("s")))
	return contender{stop: func() { rt.Close() }, call: func() {
		session := must(gateway.Connect(ctx, rt.User("ann")))
		want("tools", len(must(session.ListTools(ctx, nil)).Tools), tools)
		check(session.Close())
	}}
}

func connectingBesideOthers(sessions int) contender {
	rt := spawn(supervisor.MCP().WithServers(canned{}.entry("s")))
	for i := range sessions {
		must(gateway.Connect(ctx, rt.User(fmt.Sprint(i)))) // it ends with the runtime
	}
	return contender{stop: func() { rt.Close() }, call: func() { check(must(gateway.Connect(ctx, rt.User("ann"))).Close()) }}
}

func callingInSession(bytes int) contender {
	j, rt := newJob(0, bytes), spawn(supervisor.MCP().WithServers(canned{bytes: bytes}.entry("s")))
	session := must(gateway.Connect(ctx, rt))
	return contender{stop: func() { rt.Close() }, call: func() {
		result := must(session.CallTool(ctx, &mcp.CallToolParams{Name: "s__read", Arguments: j.arguments}))
		text, _ := result.Content[0].(*mcp.TextContent)
		j.verify(text.Text)
	}}
}

func faking(servers int) contender {
	entries := fleet(servers, canned{})
	var fakes []*supervisortest.Server
	for _, entry := range entries {
		fakes = append(fakes, supervisortest.NewServer(entry.Name, "read"))
	}
	return contender{call: func() {
		rt := spawn(supervisortest.Connect(supervisor.MCP().WithServers(entries...), fakes...))
		wantTools(rt, servers)
		rt.Close()
	}}
}

// inMemory spawns a server "s" whose one tool is "run".
func inMemory(b *supervisor.Builder, entry config.Server, run mcp.ToolHandler) *supervisor.Runtime {
	entry.Name = "s"
	return spawn(b.WithServers(entry).RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)
		server.AddTool(&mcp.Tool{Name: "run", InputSchema: json.RawMessage(`{"type":"object"}`)}, run)
		return server, nil
	}))
}

func callingTyped(records int) contender {
	type page struct {
		Records []struct {
			ID   int
			Name string
		}
	}
	structured := json.RawMessage(`{"Records":[` + strings.Repeat(`{"ID":7,"Name":"a record"},`, records-1) + `{}]}`)
	rt := inMemory(supervisor.MCP(), config.Server{}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: structured}, nil
	})
	return contender{stop: func() { rt.Close() }, call: func() {
		var out page
		must(rt.CallTyped(ctx, "s__run", struct{ Limit int }{records}, &out))
		want("records", len(out.Records), records)
	}}
}

func callingWithTimeout(running int) contender {
	var started sync.WaitGroup
	roomy := config.Server{Limits: config.Limits{Concurrent: running + 1}}
	rt := inMemory(supervisor.MCP(), roomy, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if string(req.Params.Arguments) != "{}" {
			started.Done()
			<-ctx.Done()
		}
		return &mcp.CallToolResult{}, nil
	})
	started.Add(running)
	for range running {
		rt.Commands() <- commands.NewCallTool(ctx, "s__run", []byte(`{"wait":true}`), commands.WithTimeout(time.Hour))
	}
	started.Wait()
	return contender{stop: func() { rt.Close() }, call: func() { must(rt.Call(ctx, "s__run", nil, commands.WithTimeout(time.Second))) }}
}

func callingThroughMiddleware(layers int) contender {
	b := supervisor.MCP().WithServers(canned{bytes: 64}.entry("s"))
	for range layers {
		b.Use(func(next registry.CallFunc) registry.CallFunc {
			return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
				return next(ctx, tool, args, opts...)
			}
		})
	}
	return newJob(0, 64).viaCall("", spawn(b))
}

// lineCounter counts the writes of a log's handler, each of which is a line.
type lineCounter struct{ lines int }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.lines++
	return len(line), nil
}

// loggingToSlog times the adapter behind WithSlog, since a runtime runs it on a goroutine that nobody waits for.
func loggingToSlog(n int) contender {
	var fields []zap.Field
	for i := range n {
		fields = append(fields, zap.String(fmt.Sprint("field", i), "a value"))
	}
	var written lineCounter
	logger := zapslog.New(slog.New(slog.NewJSONHandler(&written, nil)))
	return contender{call: func() {
		written.lines = 0
		logger.Info("server connected", fields...)
		want("lines", written.lines, 1)
	}}
}

var failedStatus = commands.Status{
	Server: "s", State: commands.Failed, Since: time.Now(), Stderr: strings.Split(sourceText(500), "\n"),
	Cause: fmt.Errorf("starting: %w", commands.ErrNeedsAuth),
}

func repeatedThroughJSON[T any](value T) func(n int) contender {
	return func(n int) contender {
		values := make([]T, n)
		for i := range values {
			values[i] = value
		}
		return contender{call: func() {
			var back []T
			check(json.Unmarshal(must(json.Marshal(values)), &back))
			want("values", len(back), n)
		}}
	}
}

// form has required numbers, each with a definition of its own.
func form(fields int) json.RawMessage {
	properties, definitions := map[string]any{}, map[string]any{}
	var names []string
	for i := range fields {
		name := fmt.Sprint("field", i)
		names = append(names, name)
		properties[name] = map[string]any{"$ref": "#/$defs/" + name}
		definitions[name] = map[string]any{"type": "integer", "title": "A number", "minimum": 1}
	}
	return must(json.Marshal(map[string]any{"type": "object", "properties": properties, "required": names, "$defs": definitions}))
}

// asking returns a runtime with n open questions.
func asking(n int) *supervisor.Runtime {
	var asked sync.WaitGroup
	asked.Add(n)
	b := supervisor.MCP().OnElicitation(func(*commands.Elicitation) { asked.Done() })
	rt := inMemory(b, config.Server{Protocol: "2026-07-28"}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		question := &mcp.ElicitParams{Mode: "form", Message: "How many?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question}}, nil
	})
	for range n {
		rt.Commands() <- commands.NewCallTool(ctx, "s__run", nil)
	}
	asked.Wait()
	return rt
}

func listingQuestions(open int) contender {
	rt := asking(open)
	return contender{stop: func() { rt.Close() }, call: func() { want("questions", len(rt.Questions()), open) }}
}

// answering gives an answer with no action, which finds the question and leaves it open.
func answering(open int) contender {
	rt := asking(open)
	newest := rt.Questions()[open-1].ID
	return contender{stop: func() { rt.Close() }, call: func() {
		if err := rt.Answer(newest, commands.Answer{}); !errors.Is(err, commands.ErrInvalidAnswer) {
			log.Panic(err)
		}
	}}
}

func readingFields(fields int) contender {
	question := commands.Question{Schema: form(fields)}
	return contender{call: func() { want("types of the last field", len(question.Fields()[fields-1].Types), 1) }}
}

func answeringWrongly(fields int) contender {
	question := commands.NewElicitation(commands.Question{Schema: form(fields)})
	zeros := map[string]int{}
	for _, field := range question.Fields() {
		zeros[field.Name] = 0
	}
	return contender{call: func() {
		wrong, _ := errors.AsType[*commands.FormError](question.Accept(zeros))
		want("faults", len(wrong.Fields), fields)
	}}
}

func printing(bytes int) contender {
	text := sourceText(bytes-1) + "\x1b"
	return contender{call: func() { want("bytes", len(commands.Printable(text)), bytes+3) }}
}
