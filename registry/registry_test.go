package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestNewNamesEveryFault(t *testing.T) {
	withSchema := func(name, input, output string) registry.Operation {
		op := echo(name)
		op.InputSchema, op.OutputSchema = raw(input), raw(output)
		return op
	}
	_, err := registry.New(registry.Config{Operations: []registry.Operation{
		echo("a b"), echo("twice"), echo("twice"), {Name: "idle", Summary: "x"}, {Name: "mute", Handler: echo("").Handler},
		withSchema("list", `{"type":"array"}`, ""),
		withSchema("typo", `{"type":"object"}`, `{"type":"text"}`),
		withSchema("remote", `{"type":"object","$ref":"other.json"}`, ""),
		withSchema("lookahead", `{"type":"object","propertyNames":{"pattern":"(?!a)"}}`, ""),
		registry.Typed(echo("channel"), func(context.Context, registry.Request, struct{ C chan int }) (string, error) { return "", nil }),
	}})
	for _, want := range []string{
		"a policy with Authorize and ScopeKey is required", `"a b": the name must match`, `"twice": the name is used twice`,
		`"idle": it has no handler`, `"mute": it has no summary`, `"list": its input schema must have`, `"typo": output schema: `,
		`"remote": input schema`, `"lookahead": input schema: the patterns`, `"channel": `,
	} {
		wantError(t, err, want)
	}
}

func TestTyped(t *testing.T) {
	type in struct {
		ID   int64  `json:"id" jsonschema:"the order"`
		Tiny int8   `json:"tiny,omitempty"`
		Blob []byte `json:"blob,omitempty"`
	}
	type out struct {
		ID    int64             `json:"id"`
		Blob  []byte            `json:"blob"`
		Tags  map[string]string `json:"tags"`
		Lines []string          `json:"lines"`
		Extra json.RawMessage   `json:"extra"`
		When  time.Time         `json:"when,omitzero"`
	}
	op := registry.Typed(registry.Operation{Name: "order", Summary: "Get an order."}, func(_ context.Context, _ registry.Request, in *in) (out, error) {
		return out{ID: in.ID, Blob: in.Blob, Extra: raw(`{"a":"<"}`)}, nil
	})
	if !strings.Contains(string(op.InputSchema), `"description":"the order"`) || op.OutputSchema == nil {
		t.Errorf("got %s and %s", op.InputSchema, op.OutputSchema)
	}
	const want = `{"id":9007199254740993,"blob":"AQI=","tags":null,"lines":null,"extra":{"a":"<"}}`
	if res := must(op.Call(t.Context(), raw(`{"id":9007199254740993.0,"blob":"AQI="}`))); string(res.Structured()) != want || res.Text() != want {
		t.Errorf("got %s", res.Raw)
	}
	for _, args := range []string{`{}`, `{"id":1,"tiny":300}`, `{"id":1e30}`, `{"id":1,"other":1}`} {
		_, err := op.Call(t.Context(), raw(args))
		wantError(t, err, "invalid arguments for order", commands.ErrInvalidArguments)
	}
}

func TestDefinitions(t *testing.T) {
	listed := tool("s", "t", "Does.")
	listed.InputSchema = raw(`{"type":"object"}`)
	listed.Raw = raw(`{"future":[1.0],"name":"t","inputSchema":{"type":"object"},"_meta":{"n":9007199254740993}}`)
	reg := newRegistry(t, registry.Config{Source: sourceOf(newSource(listed)), Operations: []registry.Operation{echo("own")}})
	ops := reg.List(t.Context())
	renamed := *ops[0]
	renamed.Name = "copy"
	for i, want := range []string{
		`{"name":"own","description":"Echo.","annotations":{"readOnlyHint":false},"inputSchema":{"type":"object"}}`,
		`{"name":"s__t","future":[1.0],"_meta":{"n":9007199254740993},"inputSchema":{"type":"object"}}`,
		`{"name":"copy","description":"Echo.","annotations":{"readOnlyHint":false},"inputSchema":{"type":"object"}}`,
	} {
		if got := append(ops, &renamed)[i].Definition(); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestSummaries(t *testing.T) {
	for description, want := range map[string]string{
		"\n  Read a file, e.g. a log. More.": "Read a file, e.g. a log.",
		"First line\r\nsecond":               "First line",
		"\x1b[31mRed":                        `\x1b[31mRed`,
		strings.Repeat("é", 200):             strings.Repeat("é", 80) + "…",
	} {
		if got := registry.FromTool(tool("s", "t", description), nil).Summary; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMetaToolsKeepThePolicy(t *testing.T) {
	hidden, deferred := tool("s", "secret", "Send mail."), tool("s", "mail", "Send mail.")
	deferred.Deferred = true
	meta := newRegistry(t, registry.Config{
		Policy: registry.AllowRegistered().Deny("*secret"), Source: sourceOf(newSource(hidden, deferred)), Operations: []registry.Operation{echo("echo")},
	}).Meta()
	for _, c := range []struct{ name, args, want string }{
		{registry.SearchTool, `{"query":"send mail"}`, `{"tools":[{"name":"s__mail","group":"s","summary":"Send mail."}]}`},
		{registry.InspectTool, `{"name":"s__mail"}`, `"inputSchema":{"type":"object"}`},
		{registry.CallTool, `{"name":"echo","arguments":{"n":9007199254740993}}`, `{"n":9007199254740993}`},
		{registry.CallTool, `{"name":"echo","arguments":"{\"n\": 1}"}`, `{"n":1}`},
		{registry.CallTool, `{"name":"echo"}`, `{}`},
	} {
		if got := must(meta.Invoke(t.Context(), c.name, raw(c.args))).Text(); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %s", c.name, c.args, got)
		}
	}
	for _, name := range []string{registry.InspectTool, registry.CallTool} {
		_, err := meta.Invoke(t.Context(), name, raw(`{"name":"s__secret"}`))
		wantError(t, err, `unknown tool "s__secret"`, registry.ErrDenied)
	}
	if _, _, err := registry.Target(raw(`{"name":"echo","name":"s__secret"}`)); !errors.Is(err, commands.ErrInvalidArguments) {
		t.Errorf("two names gave %v", err)
	}
}
