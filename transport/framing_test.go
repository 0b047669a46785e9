package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// transcript is a Receiver that notes what it gets.
type transcript struct {
	Receiver
	notes    []string
	messages []Message
}

func (r *transcript) Receive(m Message, _ int64) {
	r.messages = append(r.messages, m)
	r.notes = append(r.notes, fmt.Sprintf("%d %s%s%v", wire.NumericID(m.ID), m.Method, m.Result, (*commands.ServerError)(m.Error)))
}
func (r *transcript) Failed(id int64, _ error) { r.notes = append(r.notes, fmt.Sprint("failed ", id)) }
func (r *transcript) Noise([]byte)             { r.notes = append(r.notes, "noise") }

var lines = map[string]string{
	`{"jsonrpc":"2.0","id":1,"method":"tools/call","result":2,"error":{}}`:               "1 2<nil>",
	`{"jsonrpc":"2.0","id":1,"result":{},"error":{"code":5}}`:                            "1 {}server error 5: ",
	`{"jsonrpc":"2.0","id":4,"result":[NaN,{"id":4,"result":"nested"}]}`:                 "noise|failed 4",
	`{"jsonrpc":"2.0","id":1,"result":{ }}`:                                              "1 { }<nil>",
	`{"id":"1","result":2,"error":null}`:                                                 "1 2<nil>",
	`{"jsonrpc":"2.0","id":1.0,"result":null,"error":"bad"}`:                             "1 nullserver error 0: bad",
	`{"jsonrpc":"2.0","id":1,"error":{"code":"E","message":"bad"}}`:                      "1 server error 0: bad",
	`[{"jsonrpc":"2.0","method":"a"},{"jsonrpc":"2.0","method":"b"}]`:                    "0 a<nil>|0 b<nil>",
	"\xef\xbb\xbf" + `{"jsonrpc":"2.0","method":"a"}{"jsonrpc":"2.0","id":2,"result":3}`: "noise|0 a<nil>|2 3<nil>",
	`{ready} {"id":oops {"jsonrpc":"2.0","id":2,"result":3} bye`:                         "noise|2 3<nil>|noise",
	`{"id":1,"error":"a log line","method":"GET"}`:                                       "noise",
	`{"msg":"sent","payload":{"jsonrpc":"2.0","id":1,"result":{}}}`:                      "noise",
	`{"jsonrpc":"2.0","id":4,"result":NaN}`:                                              "noise|failed 4",
	`{"result":NaN,"jsonrpc":"2.0","id":4}`:                                              "noise|failed 4",
}

func TestMessagesAreFoundInALine(t *testing.T) {
	for line, want := range lines {
		var r transcript
		if deliver([]byte(line), &r); strings.Join(r.notes, "|") != want {
			t.Errorf("%s gave %q, want %q", line, r.notes, want)
		}
	}
}

// FuzzFraming checks that no output, on stdout or in an event stream, crashes
// the reader, yields invalid JSON, or hides the message that follows it.
func FuzzFraming(f *testing.F) {
	for line := range lines {
		f.Add([]byte(line))
		f.Add([]byte("id: 1\r\ndata: " + line + "\ndata:\n\n"))
	}
	f.Add([]byte("{\n  \"id\": 1,\n  \"result\": 2\n}\n" + strings.Repeat("x", 600)))
	const last, limit = `{"jsonrpc":"2.0","id":99,"result":"last"}`, 512
	f.Fuzz(func(t *testing.T, output []byte) {
		var fromStdout, fromEvents transcript
		stdout := &stdio{receiver: &fromStdout, limit: func() int { return limit }}
		if err := stdout.read(iotest.HalfReader(io.MultiReader(bytes.NewReader(output), strings.NewReader("\n"+last)))); err != nil {
			t.Fatal(err)
		}
		events := wire.NewEventReader(strings.NewReader(string(output)+"\n\ndata: "+last+"\n\n"), stdout.limit)
		events.SkipLong = true
		for e, ok := events.Next(); ok; e, ok = events.Next() {
			deliverEvent(&e, limit, &fromEvents)
		}
		for _, r := range []transcript{fromStdout, fromEvents} {
			if len(r.notes) == 0 || r.notes[len(r.notes)-1] != `99 "last"<nil>` {
				t.Fatalf("the last message was lost: %q", r.notes)
			}
			for _, m := range r.messages {
				for _, raw := range []json.RawMessage{m.ID, m.Params, m.Result} {
					if raw != nil && !json.Valid(raw) {
						t.Fatalf("%q is not JSON", raw)
					}
				}
			}
		}
	})
}
