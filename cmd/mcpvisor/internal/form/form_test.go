package form

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mcpvisor/mcpvisor/commands"
)

const everyKind = `{"type":"object","required":["zeta"],"properties":{
	"zeta":{"type":"string","title":"Name"},
	"agree":{"type":"boolean"},
	"mail":{"type":"string","format":"email"},
	"note":{"type":"string","default":"two\nlines"},
	"id":{"type":"integer","minimum":1,"default":9007199254740993},
	"hero":{"type":"string","oneOf":[{"const":"h1","title":"One"},{"const":"h2","title":"Two"}],"default":"h1"},
	"pet":{"type":"string","enum":["p1","p2"],"enumNames":["Cats","Dogs"]},
	"fish":{"type":"array","maxItems":2,"items":{"enum":["a","b","c"]},"default":["a"]}}}`

var named = map[string]tea.KeyPressMsg{
	"enter": {Code: tea.KeyEnter}, "esc": {Code: tea.KeyEscape}, "up": {Code: tea.KeyUp}, "down": {Code: tea.KeyDown},
	"left": {Code: tea.KeyLeft}, "right": {Code: tea.KeyRight}, "space": {Code: tea.KeySpace, Text: " "}, "pgdown": {Code: tea.KeyPgDown},
	"send": {Code: 's', Mod: tea.ModCtrl}, "clear": {Code: 'u', Mod: tea.ModCtrl},
}

// press types words, of which those in named are keys.
func press(f *Form, words string) {
	for word := range strings.FieldsSeq(words) {
		if key, ok := named[word]; ok {
			f.Update(key)
			continue
		}
		for _, r := range word {
			f.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
}

func open(q commands.Question) *Form { return New(commands.NewElicitation(q)) }

func outcome(f *Form) string {
	select {
	case <-f.question.Done():
		answer := f.question.Answer()
		return string(answer.Action) + string(answer.Content)
	default:
		return "open"
	}
}

func TestKeysGiveAnswers(t *testing.T) {
	for keys, want := range map[string]string{
		"42 send": `accept{"fish":["a"],"hero":"h1","id":9007199254740993,"note":"two\nlines","zeta":"42"}`,
		"A enter n enter a@b.c enter clear enter clear 7 enter right enter right right enter space right space enter enter": `accept{"agree":false,"fish":["b"],"hero":"h2","id":7,"mail":"a@b.c","note":"","pet":"p2","zeta":"A"}`,
		"A down y space up up up space send": `accept{"fish":[],"hero":"h1","id":9007199254740993,"note":"two\nlines","zeta":"A"}`,
		"up right enter":                     "decline",
		"A esc":                              "cancel",
	} {
		f := open(commands.Question{Schema: []byte(everyKind)})
		press(f, keys)
		if outcome(f) != want || !f.answered {
			t.Errorf("%s:\n got %s\nwant %s", keys, outcome(f), want)
		}
	}
}

func TestAWrongAnswerStaysOpenAtItsField(t *testing.T) {
	for keys, want := range map[string]string{
		"up enter":                                "needs an answer",
		"A down down x send":                      "email",
		"A down down down down clear many send":   "not a whole number",
		"A down down down down clear 0 down send": "> id",
		"A up up right space right space up send": "> fish",
	} {
		f := open(commands.Question{Schema: []byte(everyKind)})
		press(f, keys)
		if view := ansi.Strip(f.View(80, 24)); outcome(f) != "open" || !strings.Contains(view, want) {
			t.Errorf("%s: the question is %s, and want %q in\n%s", keys, outcome(f), want, view)
		}
	}
}

func TestAStrayEnterAgreesToNothing(t *testing.T) {
	for _, q := range []commands.Question{{Message: "Run it?"}, {URL: "https://example.com/"}} {
		stray, meant := open(q), open(q)
		press(stray, "hello enter")
		press(meant, "left enter")
		if outcome(stray) != "decline" || !strings.HasPrefix(outcome(meant), "accept") {
			t.Errorf("%+v: got %s and %s", q, outcome(stray), outcome(meant))
		}
	}
}

func TestFieldsKeepTheSchemasOrder(t *testing.T) {
	view := ansi.Strip(open(commands.Question{Schema: []byte(everyKind)}).View(80, 24))
	rest := view
	for _, label := range []string{"Name *", "agree", "mail", "note", "id", "hero", "One", "pet", "fish"} {
		var found bool
		_, rest, found = strings.Cut(rest, label)
		if !found {
			t.Fatalf("%q is missing or out of order in\n%s", label, view)
		}
	}
}

func TestASmallScreenKeepsTheFocusAndTheButtons(t *testing.T) {
	f := open(commands.Question{Message: strings.Repeat("word ", 200), Schema: []byte(everyKind)})
	for range f.fields {
		press(f, "down")
		view := ansi.Strip(f.View(40, 10))
		lines := strings.Split(view, "\n")
		if len(lines) > 10 || !strings.Contains(view, "> ") || !strings.Contains(view, "Decline") {
			t.Fatalf("field %d:\n%s", f.focus, view)
		}
		for _, line := range lines {
			if ansi.StringWidth(line) > 40 {
				t.Errorf("too wide: %q", line)
			}
		}
	}
	f = open(commands.Question{Message: strings.Repeat("line\n", 12) + "the end"})
	press(f, "pgdown pgdown")
	if !strings.Contains(f.View(40, 10), "the end") {
		t.Errorf("a long message cannot be read to its end:\n%s", f.View(40, 10))
	}
}

func TestAServersTextIsOnlyText(t *testing.T) {
	const escapes = `\u001b]0;x\u0007\u202e`
	f := open(commands.Question{Server: "\x1b]0;x\a", Message: "\x1b]0;x\a", Schema: fmt.Appendf(nil, `{"properties":{
		"%[1]s":{"type":"%[1]s","description":"%[1]s","default":"%[1]s"},"b":{"title":"%[1]s","enum":["%[1]s"],"default":"%[1]s"}}}`, escapes)})
	for range 3 {
		if view := f.View(200, 24); strings.ContainsAny(view, "\a\u202e") || strings.Contains(view, "\x1b]") {
			t.Fatalf("%q", view)
		}
		press(f, "down")
	}
}
