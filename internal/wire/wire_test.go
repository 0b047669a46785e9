package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for data, want := range map[string]string{
		`{"jsonrpc":"2.0","id":"a","method":"ping"} `:          `"a" ping`,
		`{"method":"x\u002fy","jsonrpc":"2.0"}`:                ` x/y`,
		`{"jsonrpc":"2.0","id":7,"result":{}}`:                 `7 `,
		`{"jsonrpc":"2.0","id":7,"method":"ping"`:              ` -32700`,
		`{"jsonrpc":"2.0","id":7,"method":"ping"}{}`:           ` -32700`,
		`[{"jsonrpc":"2.0","id":7,"method":"ping"}]`:           ` -32600`,
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:          ` -32600`,
		`{"jsonrpc":"1.0","id":7,"method":"ping"}`:             `7 -32600`,
		`{"jsonrpc":"2.0","id":7,"method":5}`:                  `7 -32600`,
		`{"jsonrpc":"2.0"}`:                                    ` -32600`,
		``:                                                     ` -32700`,
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"a"}`: `9007199254740993 a`,
	} {
		m, refusal := Parse([]byte(data))
		got := fmt.Sprintf("%s %s", m.ID, m.Method)
		if refusal != nil {
			got = fmt.Sprintf("%s %d", m.ID, refusal.Code)
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", data, got, want)
		}
	}
}

func TestIDIsSniffedFromEitherEnd(t *testing.T) {
	filler := strings.Repeat("x", 1000)
	for text, want := range map[string]string{
		`{"jsonrpc":"2.0","method":"a","id":"r-1","params":{"text":"` + filler:      `"r-1"`,
		`{"method":"a","params":{"text":"` + filler + `"},"jsonrpc":"2.0","id":7}`:  `7`,
		`{"result":{"text":"` + filler + `"},"id":7,"jsonrpc":"2.0"}`:               `7`,
		`{"method":"a","params":{"id":7,"text":"` + filler + `","id":8},"other":1}`: ``,
	} {
		if got := SniffID([]byte(text), []byte(text)); string(got) != want {
			t.Errorf("%.50s gave %s, want %s", text, got, want)
		}
	}
}

func TestResultType(t *testing.T) {
	for result, want := range map[string]string{
		`{}`:                                 "",
		`{"resultType":"complete"}`:          "complete",
		`{"a":1, "resultType": "complete" }`: "complete",
		`{"a":{"resultType":"task"}}`:        "",
		`{"a":{"resultType":"complete"},"resultType":"task"}`: "task",
		`{"resultType":7}`: "7",
	} {
		got, complete := ResultType([]byte(result)), IsComplete([]byte(result))
		if got != want || complete != (want == "" || want == "complete") {
			t.Errorf("%s has type %q and is complete: %v", result, got, complete)
		}
	}
}

func TestHeaderValuesSurviveWrapping(t *testing.T) {
	for _, text := range []string{"plain", "Hello, 世界", " padded ", "a\r\nb", "=?base64?literal?="} {
		encoded := EncodeHeaderValue(text)
		if got, ok := DecodeHeaderValue(encoded); !ok || got != text || (encoded == text) != (text == "plain") {
			t.Errorf("%q became %q and then %q", text, encoded, got)
		}
	}
}

// The line is so long that a search which reads all of it again for each value would not end.
func TestNoiseOfManySmallValuesIsReadOnce(t *testing.T) {
	for _, value := range []string{"[1]", "{}", "[{}]"} {
		line := []byte(strings.Repeat(value, 2<<20) + `{"jsonrpc":"2.0","id":1,"result":{}}`)
		var messages, noises int
		Find(line, func(Message) { messages++ }, func([]byte) { noises++ })
		if messages != 1 || noises != 1 {
			t.Errorf("%s gave %d messages and %d noises", value, messages, noises)
		}
	}
}

// FuzzMessages checks that both readers give only JSON, agree on a sound
// message, and read back what Append writes.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":"a","method":"ping","params":{"a":[1,` + "\n" + `2]}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":7,"error":{"code":5,"message":"no","data":{}}}`))
	f.Add([]byte(`log [{"jsonrpc":"2.0","id":7,"result":1e999}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var found []Message
		Find(data, func(m Message) { found = append(found, m) }, func([]byte) {})
		for _, m := range found {
			for _, raw := range []json.RawMessage{m.ID, m.Params, m.Result} {
				if raw != nil && !json.Valid(raw) {
					t.Fatalf("%q is not JSON", raw)
				}
			}
		}
		if id := SniffID(data, data); id != nil && !json.Valid(id) {
			t.Fatalf("the sniffed id %q is not JSON", id)
		}

		m, refusal := Parse(data)
		if refusal != nil || m.IsReply() || m.Result != nil {
			return
		}
		if len(found) != 1 || found[0].Method != m.Method {
			t.Fatalf("Parse gave %+v, and Find %+v", m, found)
		}
		line := m.Append(nil)
		if again, refusal := Parse(line); refusal != nil || !bytes.Equal(again.ID, m.ID) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("%q was written as %q: %v", data, line, refusal)
		}
	})
}
