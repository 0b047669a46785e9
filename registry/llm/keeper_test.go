package llm_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

var keptID = regexp.MustCompile(`read_result with {"id":"(\w+)"`)

// keep renders a long result, and returns the id in its note.
func keep(ctx context.Context, t *testing.T, k *llm.Keeper, res *commands.Result) string {
	t.Helper()
	text := k.Render(ctx, res, nil).Text
	match := keptID.FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no id in %.2000s", text)
	}
	return match[1]
}

// readKept returns what a model is shown for a call of the reader.
func readKept(ctx context.Context, k *llm.Keeper, id, more string) llm.Content {
	res, err := k.Operation().Call(ctx, fmt.Appendf(nil, `{"id":%q%s}`, id, more))
	return k.Render(ctx, res, err)
}

func TestAModelReadsAllOfAKeptResultAndNoAnswerIsCutAgain(t *testing.T) {
	whole := strings.Repeat("añ€😀 ", 20_000)
	for _, limit := range []int{0, 40, 5000} {
		k := &llm.Keeper{Limits: llm.Limits{Text: limit}}
		id := keep(t.Context(), t, k, registry.TextResult(whole))
		var got strings.Builder
		for got.Len() < len(whole) {
			answer := readKept(t.Context(), k, id, fmt.Sprintf(`,"offset":%d,"length":1000000`, got.Len()))
			if answer.IsError || strings.Contains(answer.Text, "cut here") {
				t.Fatalf("limit %d: %.300s", limit, answer.Text)
			}
			_, part, _ := strings.Cut(answer.Text, "\n")
			got.WriteString(part)
		}
		if got.String() != whole {
			t.Errorf("limit %d: the parts are not the whole", limit)
		}
	}
}

func TestAKeptResultIsItsSessionsUntilThatEnds(t *testing.T) {
	var k llm.Keeper
	owner := commands.Owner{User: "ann", Session: "1"}
	ctx := commands.WithOwner(t.Context(), owner)
	id := keep(ctx, t, &k, registry.TextResult(strings.Repeat("x", 100_000)))
	if !readKept(commands.WithOwner(ctx, commands.Owner{User: "bob", Session: "1"}), &k, id, "").IsError {
		t.Error("another user has read it")
	}
	if answer := readKept(ctx, &k, id, ""); answer.IsError {
		t.Error(answer.Text)
	}
	k.Forget(owner)
	if !readKept(ctx, &k, id, "").IsError {
		t.Error("it has outlived its session")
	}
}

func TestAKeeperKeepsToItsBounds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		long := registry.TextResult(strings.Repeat("x", 100_000))
		for _, k := range []*llm.Keeper{{MaxSessionBytes: 90_000}, {MaxBytes: 90_000}} {
			if !strings.Contains(k.Render(t.Context(), long, nil).Text, "too large to keep") {
				t.Error("a result over the budget was kept")
			}
		}
		k := &llm.Keeper{TTL: time.Minute}
		id := keep(t.Context(), t, k, long)
		time.Sleep(time.Minute + time.Second)
		if !readKept(t.Context(), k, id, "").IsError {
			t.Error("a result has outlived its time")
		}
	})
}

func TestTheReaderHasNothingThatIsOnlyForTheUser(t *testing.T) {
	var k llm.Keeper
	res := commands.NewResult(fmt.Appendf(nil, `{"content":[{"type":"text","text":%q},`+
		`{"type":"text","text":"PIN 1234","annotations":{"audience":["user"]}}],"structuredContent":{"note":"PIN 1234"}}`,
		strings.Repeat("x", 100_000)))
	id := keep(t.Context(), t, &k, res)
	for query, want := range map[string]string{
		`,"search":"PIN"`:  "no match",
		`,"offset":99990`:  "only for the user",
		`,"path":"$.note"`: `"[left out]"`,
	} {
		if got := readKept(t.Context(), &k, id, query).Text; !strings.Contains(got, want) || strings.Contains(got, "1234") {
			t.Errorf("%s gives %s", query, got)
		}
	}
}

func TestTheNoteNamesAToolThatAModelWithTheMetaToolsHas(t *testing.T) {
	var k llm.Keeper
	text := k.Render(t.Context(), registry.TextResult(strings.Repeat("x", 100_000)), nil).Text
	if note := strings.Trim(text, "x"); !strings.Contains(note, registry.CallTool) {
		t.Errorf("the note is %s", note)
	}
}
