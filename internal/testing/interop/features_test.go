//go:build interop && unix

package interop_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

// feature tries one part of the protocol on the named server. A server's
// features run in any order.
type feature func(t *testing.T, h host, server string)

// roots tests a server whose tool prints the roots that it knows.
func roots(tool string) feature {
	return func(t *testing.T, h host, server string) {
		sees := func(root, former string) {
			t.Helper()
			eventually(t, func() bool {
				text := h.call(t, server+"__"+tool, `{}`)
				return strings.Contains(text, root) && !strings.Contains(text, former)
			})
		}
		other := folder(t, "other")
		sees(h.workspace, other)
		check(t, h.SetRoots(bounded(t), other))
		sees(other, h.workspace)
		check(t, h.SetRoots(bounded(t), h.workspace))
		sees(h.workspace, other)
	}
}

// progress tests a server whose tool reports three steps.
func progress(tool, args string) feature {
	return func(t *testing.T, h host, server string) {
		var got []commands.Progress
		h.call(t, server+"__"+tool, args, commands.OnProgress(func(p commands.Progress) { got = append(got, p) }))
		wantEqual(t, got, []commands.Progress{{Done: 1, Total: 3}, {Done: 2, Total: 3}, {Done: 3, Total: 3}})
	}
}

func instructions(want string) feature {
	return func(t *testing.T, h host, server string) {
		got := receive(t, h.WatchInstructions(t.Context()), func(i commands.Instructions) bool { return i.Server == server })
		wantText(t, got.Text, want)
		wantOne(t, h.Instructions(), func(i commands.Instructions) bool { return i == got })
	}
}

// resource tests a listed resource, with a part of its text.
func resource(uri, want string) feature {
	return func(t *testing.T, h host, server string) {
		listed, err := h.ListResources(bounded(t), server)
		check(t, err)
		wantOne(t, listed, func(r commands.Resource) bool { return r.URI == uri && r.Server == server })
		res, err := h.ReadResource(bounded(t), server, uri)
		check(t, err)
		wantText(t, res.Text(), want)
	}
}

// template tests a listed template, and a URI that fits it.
func template(pattern, uri, want string) feature {
	return func(t *testing.T, h host, server string) {
		listed, err := h.ListResourceTemplates(bounded(t), server)
		check(t, err)
		wantOne(t, listed, func(r commands.ResourceTemplate) bool { return r.URITemplate == pattern })
		res, err := h.ReadResource(bounded(t), server, uri)
		check(t, err)
		wantText(t, res.Text(), want)
	}
}

func prompt(name string, args map[string]string, want string) feature {
	return func(t *testing.T, h host, server string) {
		wantOne(t, h.Prompts(), func(p commands.Prompt) bool { return p.Name == server+"__"+name })
		res, err := h.GetPrompt(bounded(t), server+"__"+name, args)
		check(t, err)
		wantOne(t, res.Messages(), func(m commands.PromptMessage) bool { return m.Role == "user" && m.Content.Text == want })
	}
}

// subscription tests a server whose tool reports an update of uri.
func subscription(uri, tool string) feature {
	return func(t *testing.T, h host, server string) {
		events := h.WatchEvents(t.Context())
		check(t, h.Subscribe(bounded(t), server, uri))
		h.call(t, server+"__"+tool, `{}`)
		event := receive(t, events, func(e commands.Event) bool { return e.Kind == commands.ResourceUpdated && e.Server == server })
		wantEqual(t, event.URI, uri)
		check(t, h.Unsubscribe(bounded(t), server, uri))
	}
}

// withdrawn tests that a tool's question ends with its call.
func withdrawn(tool, args string) feature {
	return func(t *testing.T, h host, server string) {
		ctx, cancel := context.WithCancel(bounded(t))
		defer cancel()
		call := commands.NewCallTool(ctx, server+"__"+tool, []byte(args))
		h.Commands() <- call
		question := h.question(t, server)
		cancel()
		if _, err := call.Wait(); !errors.Is(err, context.Canceled) {
			t.Errorf("the cancelled call: %v", err)
		}
		wantWithdrawn(t, question)
	}
}

func wantWithdrawn(t *testing.T, question *commands.Elicitation) {
	t.Helper()
	select {
	case <-question.Done():
	case <-bounded(t).Done():
		t.Error("the question is still open")
	}
}

func (h host) complete(t *testing.T, partial commands.Partial) []string {
	t.Helper()
	completion, err := h.Complete(bounded(t), partial)
	check(t, err)
	return completion.Values
}
