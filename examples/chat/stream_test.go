package main

import (
	"fmt"
	"strings"
	"testing"
)

const endOfStream = "data: [DONE]\n\n"

func textEvent(text string) string {
	return fmt.Sprintf(`data: {"choices":[{"delta":{"content":"%s"}}]}`+"\n\n", text)
}

func callEvent(index int, id, name, args string) string {
	piece := fmt.Sprintf(`{"index":%d,"id":%q,"function":{"name":%q,"arguments":%q}}`, index, id, name, args)
	return `data: {"choices":[{"delta":{"content":null,"tool_calls":[` + piece + "]}}]}\n\n"
}

func TestAMessageIsPutTogetherFromItsStream(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for name, test := range map[string]struct{ stream, text, calls, problem string }{
		"comments, CRLF and an event with no choices": {
			stream: ": wait\r\n\r\n" + `data:{"choices":[{"delta":{"content":"a"}}]}` + "\r\n\r\n" + `data: {"choices":[]}` + "\n\n" + textEvent("b") + endOfStream,
			text:   "ab",
		},
		"a long event": {stream: textEvent(long) + endOfStream, text: long},
		"a refusal that ends with a reason": {
			stream: `data: {"choices":[{"delta":{"refusal":"No."},"finish_reason":"stop"}]}` + "\n\n",
			text:   "No.",
		},
		"interleaved calls": {
			stream: callEvent(0, "1", "f", `{"a"`) + callEvent(1, "2", "g", `{`) + callEvent(0, "", "", `:1}`) + callEvent(1, "2", "g", `}`) + endOfStream,
			calls:  `1 f {"a":1};2 g {};`,
		},
		"calls with one index": {
			stream: callEvent(0, "1", "f", `{}`) + callEvent(0, "2", "g", `{`) + callEvent(0, "", "", `}`) + endOfStream,
			calls:  `1 f {};2 g {};`,
		},
		"cut short":   {stream: textEvent("a") + callEvent(0, "1", "f", `{}`), text: "a", problem: "ended before"},
		"an error":    {stream: textEvent("a") + `data: {"error":{"message":"overloaded"}}` + "\n\n" + endOfStream, text: "a", problem: "overloaded"},
		"a bad event": {stream: "data: {\n\n" + endOfStream, problem: "bad event"},
	} {
		t.Run(name, func(t *testing.T) {
			var shown, calls string
			reply, err := readStream(strings.NewReader(test.stream), func(text string) { shown += text })
			for _, call := range reply.ToolCalls {
				calls += fmt.Sprintf("%s %s %s;", call.ID, call.Function.Name, call.Function.Arguments)
			}
			if shown != test.text || reply.Content != test.text || calls != test.calls {
				t.Errorf("showed %.80q, and returned %.80q with the calls %q", shown, reply.Content, calls)
			}
			if (err == nil) != (test.problem == "") || !strings.Contains(fmt.Sprint(err), test.problem) {
				t.Errorf("got the error %v, want %q", err, test.problem)
			}
		})
	}
}
