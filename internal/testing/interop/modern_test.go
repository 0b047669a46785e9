//go:build interop && unix

package interop_test

import (
	"fmt"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

var modernFeatures = map[string]feature{
	"instructions":      instructions(testserver.Instructions),
	"resource":          resource(testserver.NoteURI, "content of test://note"),
	"resource template": template(testserver.ItemTemplate, "test://items/7", "content of test://items/7"),
	"prompt":            prompt(testserver.PromptName, map[string]string{"name": "gopher"}, "Hello, gopher"),
	"progress":          progress("progress", `{"steps":3,"ms":20}`),
	"roots":             roots("roots"),
	"subscription":      subscription(testserver.NoteURI, "touch"),
	"withdrawn form":    withdrawn("ask", `{"text":"Who?"}`),
	"form": func(t *testing.T, h host, server string) {
		call := h.begin(t, server+"__ask", `{"text":"Who?"}`)
		question := h.question(t, server)
		wantEqual(t, question.Message, "Who?")
		wantEqual(t, question.Tool, server+"__ask")
		check(t, question.Accept(map[string]string{"name": "gopher"}))
		wantText(t, call.text(t), `"action":"accept"`, `"name":"gopher"`, `"id":`)
	},
	"URL": func(t *testing.T, h host, server string) {
		call := h.begin(t, server+"__ask", fmt.Sprintf(`{"text":"Go there","url":%q}`, consentURL))
		question := h.question(t, server)
		wantEqual(t, question.URL, consentURL)
		question.Decline()
		wantText(t, call.text(t), `"action":"decline"`)
	},
	"sampling": func(t *testing.T, h host, server string) {
		wantText(t, h.call(t, server+"__sample", `{}`), server+" asked for: a haiku")
	},
	"completion": func(t *testing.T, h host, server string) {
		partial := commands.Partial{Prompt: server + "__" + testserver.PromptName, Argument: "name", Value: "go"}
		wantEqual(t, h.complete(t, partial), []string{"greet:go"})
	},
}
