package llm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

func TestAModelIsToldOfARestartOnce(t *testing.T) {
	for _, res := range []*commands.Result{registry.TextResult(strings.Repeat("row\n", 99)), registry.ErrorResult("no table"), blocks("")} {
		res.Restarted = true
		before := string(res.Raw)
		for _, limits := range []llm.Limits{{}, {Text: 40}, {Text: -1}} {
			for _, provider := range []llm.Provider{llm.OpenAI, llm.OpenAIResponses, llm.Anthropic, llm.Gemini} {
				message := string(provider.Result("id", "name", llm.Render(res, nil, limits)))
				if strings.Count(message, commands.RestartNotice) != 1 || string(res.Raw) != before {
					t.Errorf("%s with %v gives %s", res.Raw, limits, message)
				}
			}
		}
	}
}

func TestTheRestartNoticeMovesNoImage(t *testing.T) {
	res := blocks(imageBlock(picture(t, "png", 1, 1)) + `,{"type":"text","text":"A page."}`)
	want := llm.Render(res, nil, llm.Limits{}).String() + "\n" + commands.RestartNotice
	res.Restarted = true
	if got := llm.Render(res, nil, llm.Limits{}).String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLostStateReachesAModelInItsOwnWords(t *testing.T) {
	lost := fmt.Errorf("db: %w: %w", commands.ErrNotSent, commands.ErrStateLost)
	for _, limits := range []llm.Limits{{}, {Text: 40}, {Text: -1}} {
		c := llm.Render(nil, lost, limits)
		if !c.IsError || strings.Count(c.Text, commands.ErrStateLost.Error()) != 1 || strings.Contains(c.Text, "ask for less") {
			t.Errorf("%v gives %+v", limits, c)
		}
	}
}
