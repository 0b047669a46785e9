package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
)

// scriptedModel answers by the last message. It repeats a tool's result, and takes "NAME {…}" for a call to make.
func scriptedModel(t *testing.T) model {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var request struct{ Messages []message }
		if err := json.NewDecoder(req.Body).Decode(&request); err != nil {
			t.Error(err)
			return
		}
		send := func(delta string, values ...any) {
			fmt.Fprintf(w, `data: {"choices":[{"delta":{`+delta+"}}]}\n\n", values...)
			w.(http.Flusher).Flush()
		}
		last := request.Messages[len(request.Messages)-1]
		name, args, isCall := strings.Cut(last.Content, " {")
		switch {
		case last.Role == "tool":
			send(`"content":"The tool said: "`)
			send(`"content":%q`, last.Content)
		case isCall:
			send(`"tool_calls":[{"index":0,"id":"1","function":{"name":%q,"arguments":"{"}}]`, name)
			send(`"tool_calls":[{"index":0,"function":{"arguments":%q}}]`, args)
		case last.Content == "A story":
			send(`"content":"Once upon"`)
			<-req.Context().Done()
		case last.Content == "What did you say?":
			send(`"content":%q`, "I said: "+request.Messages[len(request.Messages)-2].Content)
		default:
			http.Error(w, "the key sk-secret is wrong", http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	}))
	t.Cleanup(endpoint.Close)
	return model{name: "scripted", url: endpoint.URL}
}

func (c *client) say(text string) {
	c.t.Helper()
	c.do("/say", fmt.Sprintf(`{"text":%q}`, text))
}

func TestTheModelNeedsPermissionWhichSurvivesAReload(t *testing.T) {
	u := startChat(t, scriptedModel(t)).open()
	u.say(`shop__add {"item":"jam"}`)
	u.do("/answer", `{"id":"`+u.question("Run shop__add").ID+`","action":"decline"}`)
	u.awaitEnd("The tool said: ")

	u.say(`shop__add {"item":"tea"}`)
	u.question("Run shop__add.*tea")
	u.reload()
	u.do("/answer", accepting(u.question("Run shop__add"), `{}`))
	u.awaitEnd(`The tool said: cart: tea"`)
}

func TestAnAnswerStreamsAndCanBeStopped(t *testing.T) {
	u := startChat(t, scriptedModel(t)).open()
	u.say("A story")
	u.await(`"kind":"model","text":"Once upon"`)
	u.do("/stop", `{}`)
	u.awaitEnd("Stopped.")
	u.say("What did you say?")
	u.awaitEnd("I said: Once upon")
}

func TestALongResultIsKeptForItsUserAlone(t *testing.T) {
	c := startChat(t, scriptedModel(t))
	owner, other := c.open(), c.open()
	owner.say(`shop__stock {}`)
	id := owner.await(`read_result with {\\"id\\":\\"(\w+)`)
	owner.awaitEnd("The tool said: ")

	read := `read_result {"id":"` + id + `","search":"saffron"}`
	owner.say(read)
	owner.await(`"kind":"tool","text":"[^}]*saffron`)
	other.say(read)
	other.await(`"kind":"failure"`)
}

func TestTheEndpointsErrorStaysFromTheUser(t *testing.T) {
	u := startChat(t, scriptedModel(t)).open()
	u.say("Hello")
	if text := u.await(`"kind":"failure","text":"([^"]*)`); strings.Contains(text, "sk-secret") {
		t.Errorf("the user is told %q", text)
	}
}

func TestOldExchangesAreForgottenWhole(t *testing.T) {
	text := strings.Repeat("x", 1000)
	var messages []message
	for _, role := range []string{"user", "assistant", "tool", "assistant", "user", "assistant"} {
		messages = append(messages, message{Role: role, Content: text})
	}
	for limit, want := range map[int]int{6500: 6, 5500: 2, 2500: 2, 1500: 0} {
		if kept := latest(slices.Clone(messages), limit); len(kept) != want {
			t.Errorf("%d messages are kept in %d bytes, want %d", len(kept), limit, want)
		}
	}
}

func TestAnExchangeThatIsTooLongLosesOnlyItsToolCalls(t *testing.T) {
	messages := []message{
		{Role: "user", Content: "Sum up the log."},
		{Role: "assistant", ToolCalls: []toolCall{{ID: "1"}}},
		{Role: "tool", ToolCallID: "1", Content: strings.Repeat("x", 2000)},
		{Role: "assistant", Content: "The disk is full."},
	}
	kept := latest(messages, 1000)
	if len(kept) != 2 || kept[0].Content != "Sum up the log." || kept[1].Content != "The disk is full." {
		t.Errorf("kept %v", kept)
	}
}

// Each example has its own copy, so that either folder can be taken alone. The terminal chat tests them.
func TestTheModelsClientIsTheTerminalChats(t *testing.T) {
	for _, name := range []string{"model.go", "stream.go"} {
		ours, _ := os.ReadFile(name)
		theirs, err := os.ReadFile("../chat/" + name)
		if err != nil || !bytes.Equal(ours, theirs) {
			t.Errorf("%s differs from ../chat/%[1]s (%v)", name, err)
		}
	}
}
