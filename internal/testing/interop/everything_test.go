//go:build interop && unix

package interop_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
)

const (
	document     = "demo://resource/static/document/instructions.md"
	textTemplate = "demo://resource/dynamic/text/{resourceId}"
	consentURL   = "https://example.com/consent"
)

var everythingFeatures = map[string]feature{
	"instructions":       instructions("# Everything Server"),
	"resource":           resource(document, "# Everything Server"),
	"resource template":  template(textTemplate, "demo://resource/dynamic/text/7", "Resource 7: "),
	"prompt":             prompt("args-prompt", map[string]string{"city": "Oslo"}, "What's weather in Oslo?"),
	"progress":           progress("trigger-long-running-operation", `{"duration":0.06,"steps":3}`),
	"roots":              roots("get-roots-list"),
	"subscription":       subscription(document, "toggle-subscriber-updates"),
	"structured content": everythingStructured,
	"image":              everythingImage,
	"form":               everythingForm,
	"withdrawn form":     withdrawn("trigger-elicitation-request", `{}`),
	"URL":                everythingURL,
	"URL required":       everythingURLRequired,
	"sampling":           everythingSampling,
	"completion":         everythingCompletion,
	"log messages":       everythingLog,
}

func everythingStructured(t *testing.T, h host, server string) {
	res, err := h.begin(t, server+"__get-structured-content", `{"location":"New York"}`).Wait()
	check(t, err)
	wantEqual(t, string(res.Structured()), `{"temperature":33,"conditions":"Cloudy","humidity":82}`)
}

func everythingImage(t *testing.T, h host, server string) {
	res, err := h.begin(t, server+"__get-tiny-image", `{}`).Wait()
	check(t, err)
	wantOne(t, res.Content(), func(c commands.Content) bool {
		return c.Type == "image" && c.MIMEType == "image/png" && strings.HasPrefix(string(c.Data), "\x89PNG")
	})
}

func everythingForm(t *testing.T, h host, server string) {
	call := h.begin(t, server+"__trigger-elicitation-request", `{}`)
	question := h.question(t, server)
	wantText(t, question.Message, "Please provide inputs")
	if err := question.Accept(map[string]any{"name": "gopher", "integer": 101}); !errors.Is(err, commands.ErrInvalidAnswer) {
		t.Fatalf("an answer past the maximum: %v", err)
	}
	check(t, question.Accept(map[string]string{"name": "gopher"}))
	wantText(t, call.text(t), "- Name: gopher", "- Favorite Integer: 42", "- Favorite Number: 3.14")

	call = h.begin(t, server+"__trigger-elicitation-request", `{}`)
	h.question(t, server).Decline()
	wantText(t, call.text(t), "User declined")
}

func everythingURL(t *testing.T, h host, server string) {
	call := h.begin(t, server+"__trigger-url-elicitation", fmt.Sprintf(`{"url":%q}`, consentURL))
	question := h.question(t, server)
	wantEqual(t, question.URL, consentURL)
	check(t, question.Accept(nil))
	wantText(t, call.text(t), "User completed", consentURL)
}

// The server fails the call with error -32042, and asks in the usual way on the retry.
func everythingURLRequired(t *testing.T, h host, server string) {
	call := h.begin(t, server+"__trigger-url-elicitation", fmt.Sprintf(`{"url":%q,"errorPath":true}`, consentURL))
	for _, url := range []string{"https://modelcontextprotocol.io", consentURL} {
		question := h.question(t, server)
		wantEqual(t, question.URL, url)
		check(t, question.Accept(nil))
	}
	wantText(t, call.text(t), "User completed")
}

func everythingSampling(t *testing.T, h host, server string) {
	wantText(t, h.call(t, server+"__trigger-sampling-request", `{"prompt":"a haiku"}`), server+" asked for: ", "a haiku", "parrot")
}

func everythingCompletion(t *testing.T, h host, server string) {
	name := server + "__completable-prompt"
	wantEqual(t, h.complete(t, commands.Partial{Prompt: name, Argument: "department", Value: "S"}), []string{"Sales", "Support"})
	sales := map[string]string{"department": "Sales"}
	wantEqual(t, h.complete(t, commands.Partial{Prompt: name, Argument: "name", Value: "E", Filled: sales}), []string{"Eve"})
	wantEqual(t, h.complete(t, commands.Partial{Server: server, URITemplate: textTemplate, Argument: "resourceId", Value: "12"}), []string{"12"})
}

func everythingLog(t *testing.T, h host, server string) {
	h.call(t, server+"__toggle-simulated-logging", `{}`)
	defer h.call(t, server+"__toggle-simulated-logging", `{}`)
	eventually(t, func() bool {
		return slices.ContainsFunc(h.logs.FilterField(zap.String("server", server)).All(), func(e observer.LoggedEntry) bool {
			text := fmt.Sprint(e.Message, e.ContextMap())
			return strings.Contains(text, "-level message") || strings.Contains(text, "level-message")
		})
	})
}
