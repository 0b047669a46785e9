package testserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// arguments are those of all the tools.
type arguments struct {
	Text   string `json:"text,omitempty"`
	Key    string `json:"key,omitempty"`
	URL    string `json:"url,omitempty"`
	Method string `json:"method,omitempty"`
	MS     int    `json:"ms,omitempty"`
	Steps  int    `json:"steps,omitempty"`
	Bytes  int    `json:"bytes,omitempty"`
	Code   int    `json:"code,omitempty"`
}

func (a arguments) pause() time.Duration { return time.Duration(a.MS) * time.Millisecond }

func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + quote(text) + `}]}`
}

// tool runs a call and returns its result, or "" if it has replied or never will.
func (s *scripted) tool(m *message, send func(string)) string {
	var a arguments
	if len(m.Params.Arguments) == 0 || m.Params.Arguments[0] != '{' {
		s.refuse(m, send, -32602, "arguments must be an object")
		return ""
	}
	_ = json.Unmarshal(m.Params.Arguments, &a)
	switch m.Params.Name {
	case "echo":
		return textResult(a.Text)
	case "write":
		s.note("write " + a.Key)
		time.Sleep(a.pause())
		return textResult(a.Key)
	case "sleep":
		time.Sleep(a.pause())
		return textResult("slept")
	case "leak": // keeps a.Bytes of memory for good, waits, and returns the process id
		leak(a.Bytes)
		time.Sleep(a.pause())
		return textResult(strconv.Itoa(os.Getpid()))
	case "fork": // starts a.Steps helpers, and waits
		for range a.Steps {
			s.startHelper()
		}
		time.Sleep(a.pause())
		return textResult(strconv.Itoa(os.Getpid()))
	case "progress":
		for i := range a.Steps {
			time.Sleep(a.pause())
			send(notification("notifications/progress",
				fmt.Sprintf(`{"progressToken":%s,"progress":%d,"total":%d}`, m.Params.Meta["progressToken"], i+1, a.Steps)))
		}
		return textResult("done")
	case "ask":
		time.Sleep(a.pause())
		params := `{"mode":"form","message":` + quote(a.Text) + `,"requestedSchema":` + Form + `}`
		if a.URL != "" {
			params = `{"mode":"url","elicitationId":"1","message":` + quote(a.Text) + `,"url":` + quote(a.URL) + `}`
		}
		return s.ask(m, send, "elicitation/create", params)
	case "request": // sends the client a request of a.Method with the params in a.Text
		return s.ask(m, send, a.Method, cmp.Or(a.Text, "{}"))
	case "notify": // sends the client a notification of a.Method with the params in a.Text
		s.notify(notification(a.Method, cmp.Or(a.Text, "{}")))
		return textResult("notified")
	case "fail":
		return `{"content":[{"type":"text","text":"it failed"}],"isError":true}`
	case "pid":
		return textResult(strconv.Itoa(os.Getpid()))
	case "crash":
		s.note("write " + a.Key)
		os.Exit(3)
	case "raw": // a.Text is the result, with each ~ turned into an invalid byte
		return strings.ReplaceAll(a.Text, "~", "\xff")
	case "big":
		return `{"content":[{"type":"text","text":"` + strings.Repeat("x", a.Bytes) + `"}]}`
	case "arguments":
		return `{"content":[],"structuredContent":` + string(m.Params.Arguments) + `}`
	case "meta":
		meta, _ := json.Marshal(m.Params.Meta)
		return textResult(string(meta))
	case "env":
		return textResult(strings.Join(os.Environ(), "\n"))
	case "exit": // replies first
		s.reply(m, send, "result", textResult("bye"))
		os.Exit(a.Code)
	case "stderr":
		fmt.Fprintln(os.Stderr, a.Text)
		return textResult("")
	case "refuse":
		s.refuse(m, send, a.Code, a.Text)
	case "deafen": // stops reading stdin
		s.reply(m, send, "result", textResult("deaf"))
		hang()
	case "endless":
		s.write(`{"jsonrpc":"2.0","id":` + string(m.ID) + `,"result":{"content":[{"type":"text","text":"`)
		for chunk, end := strings.Repeat("x", 1<<20), time.Now().Add(time.Minute); time.Now().Before(end); {
			s.write(chunk)
		}
	case "change": // adds the tool a.Text, if any, and announces a change a.Steps times
		if a.Text != "" {
			s.mu.Lock()
			s.tools = append(s.tools, `{"name":`+quote(a.Text)+`,"inputSchema":{"type":"object"}}`)
			s.mu.Unlock()
		}
		if a.Steps > 0 {
			changed := notification("notifications/tools/list_changed", "{}")
			s.notify(strings.Repeat(changed, a.Steps))
		}
		return textResult("changed")
	default:
		return textResult(m.Params.Name)
	}
	return ""
}

// ask gets an answer from the client in the way of the call's era.
func (s *scripted) ask(m *message, send func(string), method, params string) string {
	if m.Params.Meta["io.modelcontextprotocol/protocolVersion"] == nil {
		return textResult(string(s.request(m, send, method, params)))
	}
	if answer := m.Params.InputResponses["q"]; answer != nil {
		return textResult(string(answer))
	}
	return `{"resultType":"input_required","requestState":"s","inputRequests":{"q":{"method":"` + method + `","params":` + params + `}}}`
}
