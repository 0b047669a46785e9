package commands_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestOnlyTheFirstReplyCounts(t *testing.T) {
	call := commands.NewCallTool(t.Context(), "t", nil)
	call.Fail(io.EOF)
	_, err := call.Wait()
	if call.Resolve(&commands.Result{}, nil); !errors.Is(err, io.EOF) || len(call.Reply()) != 0 {
		t.Errorf("the reply was %v, and %d more", err, len(call.Reply()))
	}
}

func TestResultIsReadOnRequest(t *testing.T) {
	result := commands.NewResult(json.RawMessage(`{"content":[
		{"type":"text","text":"a"}, {"type":"image","data":"AQI=","mimeType":"image/png"},
		{"type":"resource","resource":{"uri":"x://1","text":"b"}}, {"type":"resource","resource":{"uri":"x://2","blob":"Aw=="}}
	],"structuredContent":{"isError":true}}`))
	var blocks string
	for _, c := range result.Content() {
		blocks += fmt.Sprintf("%s %s%s%s%v;", c.Type, c.MIMEType, c.URI, c.Text, c.Data)
	}
	if want := "text a[];image image/png[1 2];resource x://1b[];resource x://2[3];"; blocks != want || result.Text() != "a\nb" || result.IsError {
		t.Errorf("blocks %q, text %q, IsError %v", blocks, result.Text(), result.IsError)
	}
	if typed, err := result.Typed(); err != nil || len(typed.Content) != 4 {
		t.Errorf("Typed = %+v, %v", typed, err)
	}
	if text := commands.NewResult([]byte(`{"content":[{"type":"image","data":"AQI="}],"structuredContent":{"data":"AQI="}}`)).Text(); text != "" {
		t.Errorf("an image has the text %q", text)
	}
	if !commands.NewResult(json.RawMessage("{\"isError\" :\ntrue}")).IsError {
		t.Error("isError was missed")
	}
}

// FuzzText checks the fast reading of text against the standard library's.
func FuzzText(f *testing.F) {
	f.Add(`plain`)
	f.Add(`a\n\"\\\/\u00e9\ud83d\ude00 é`)
	f.Add(`lone \ud83d, \ude00\ud83d\n and \ud83d\u0041`)
	f.Fuzz(func(t *testing.T, escaped string) {
		var want string
		if !utf8.ValidString(escaped) || json.Unmarshal([]byte(`"`+escaped+`"`), &want) != nil {
			return
		}
		got := commands.NewResult([]byte(`{"content":[{"text":"` + escaped + `"}]}`)).Text()
		if strings.ContainsRune(want, utf8.RuneError) {
			// Decoders differ in which half of a broken run of surrogates they pair up.
			wide := func(r rune) bool { return r >= utf8.RuneSelf }
			got, want = strings.Join(strings.FieldsFunc(got, wide), "?"), strings.Join(strings.FieldsFunc(want, wide), "?")
		}
		if got != want {
			t.Errorf("Text = %q, want %q", got, want)
		}
	})
}

func TestAnswersAreChecked(t *testing.T) {
	form := commands.Question{Schema: json.RawMessage(`{"properties":{"mail":{"type":"string","format":"email"}},"required":["mail"]}`)}
	e := commands.NewElicitation(form)
	for _, bad := range []any{nil, "text", map[string]string{"mail": "nobody"}, json.RawMessage(`{`)} {
		if err := e.Accept(bad); !errors.Is(err, commands.ErrInvalidAnswer) {
			t.Errorf("Accept(%v) = %v", bad, err)
		}
	}
	e.Decline()
	if err := e.Accept(nil); !errors.Is(err, commands.ErrQuestionEnded) || e.Answer().Action != commands.Declined {
		t.Errorf("after Decline, Accept = %v and the answer is %v", err, e.Answer())
	}
}
