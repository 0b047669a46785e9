package testserver

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// scripted is one session of the scripted server.
type scripted struct {
	Script
	notify func(string) // sends outside any request
	write  func(string) // a child's stdout, unframed

	id           string
	tasksStarted atomic.Int64

	mu      sync.Mutex
	tools   []string
	asked   map[string]chan json.RawMessage
	listens int
	deaf    bool
}

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
	Params struct {
		Name           string                     `json:"name"`
		Version        string                     `json:"protocolVersion"`
		Capabilities   json.RawMessage            `json:"capabilities"`
		TaskID         string                     `json:"taskId"`
		Task           json.RawMessage            `json:"task"`
		Cursor         string                     `json:"cursor"`
		Arguments      json.RawMessage            `json:"arguments"`
		Meta           map[string]json.RawMessage `json:"_meta"`
		InputResponses map[string]json.RawMessage `json:"inputResponses"`
	} `json:"params"`

	gone <-chan struct{} // closed when the HTTP request that brought it has ended
}

func newScripted(s Script, notify func(string)) *scripted {
	server := &scripted{Script: s, id: rand.Text(), notify: notify, asked: map[string]chan json.RawMessage{}}
	for _, name := range strings.Fields("echo write sleep progress ask fail pid crash raw big arguments meta env exit stderr refuse deafen endless change request") {
		server.tools = append(server.tools, fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":%v}}`,
			name, name == "echo" || name == "sleep"))
	}
	if s.hasTasks() {
		server.tools = append(server.tools, taskTools...)
	}
	server.tools = append(server.tools, s.Tools...)
	return server
}

func (s *scripted) receive(data []byte) *message {
	m := new(message)
	if err := json.Unmarshal(data, m); err != nil {
		panic(fmt.Sprintf("the client sent %.200q: %v", data, err))
	}
	if m.Method != "" {
		s.note(m.Method)
	}
	if m.Params.Capabilities != nil {
		s.note("capabilities " + string(m.Params.Capabilities))
	}
	return m
}

func (s *scripted) reply(m *message, send func(string), member, value string) {
	id, tag := string(m.ID), `"jsonrpc":"2.0",`
	if s.has(StringIDs) {
		id = strconv.Quote(id)
	}
	if s.has(NoVersionTag) {
		tag = ""
	}
	text := `{` + tag + `"id":` + id + `,"` + member + `":` + value + `}`
	if s.has(IDLast) {
		text = `{"` + member + `":` + value + `,` + tag + `"id":` + id + `}`
	}
	if s.has(Batches) {
		text = "[" + text + "]"
	}
	if s.has(StrayIDs) {
		send(`{"jsonrpc":"2.0","id":7,"result":{}}`)
		send(`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"parse error"}}`)
		defer send(`{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32603,"message":"second reply"}}`)
	}
	send(text)
}

func (s *scripted) refuse(m *message, send func(string), code int, text string) {
	s.reply(m, send, "error", fmt.Sprintf(`{"code":%d,"message":%s}`, code, quote(text)))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func notification(method, params string) string {
	return `{"jsonrpc":"2.0","method":"` + method + `","params":` + params + `}`
}

func (s *scripted) handle(m *message, send func(string)) {
	result := func(value string) { s.reply(m, send, "result", value) }
	capabilities := `{"tools":{"listChanged":true}}`
	if s.has(WrongCapability) {
		capabilities = `{"resources":{},"prompts":{}}`
	}
	if s.has(AnnouncesNothing) {
		capabilities = `{"tools":{}}`
	}
	if s.hasTasks() {
		capabilities = `{"tools":{"listChanged":true},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	}
	if s.hasTasks() && s.Legacy {
		capabilities = `{"tools":{"listChanged":true},"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}}`
	}
	version := cmp.Or(s.Version, "2025-11-25")
	greeting := `"capabilities":` + capabilities + `,"instructions":` + quote(Instructions)

	s.mu.Lock()
	s.deaf = s.deaf || (m.Method == "server/discover" && s.has(DeafAfterProbe))
	deaf, answer := s.deaf, s.asked[string(m.ID)]
	s.mu.Unlock()
	switch {
	case deaf || m.ID == nil:
	case m.Method == "":
		if answer != nil {
			answer <- append(m.Result, m.Error...)
		}
	case m.Method == "server/discover" && s.has(ExitsOnProbe):
		os.Exit(1)
	case m.Method == "server/discover" && s.has(IgnoresProbe), m.Method == "ping" && s.has(IgnoresPing):
	case m.Method == "server/discover" && s.Legacy:
		s.refuse(m, send, cmp.Or(s.ProbeCode, -32601), "what is that")
	case m.Method == "server/discover":
		result(`{"resultType":"complete","supportedVersions":["2026-07-28"],` + greeting + `}`)
	case m.Method == "initialize" && s.has(SloppyGreeting):
		result(`{"capabilities":{"tools":true,"prompts":false},"serverInfo":{"name":"scripted","version":1.5}}`)
	case m.Method == "initialize" && s.RefusesOthers && m.Params.Version != version:
		s.reply(m, send, "error", `{"code":-32602,"message":"Unsupported protocol version","data":{"supported":[`+quote(version)+`]}}`)
	case m.Method == "initialize":
		result(`{"protocolVersion":` + quote(version) + `,"serverInfo":{"name":"scripted","version":"1"},` + greeting + `}`)
	case m.Method == "ping" && !s.has(RejectsPing):
		result(`{}`)
	case m.Method == "subscriptions/listen" && !s.has(RefusesListen):
		s.listen(m, send)
	case m.Method == "tools/list":
		result(s.page(m.Params.Cursor))
		if s.has(ChangesAfterList) {
			s.notify(notification("notifications/tools/list_changed", "{}"))
		}
		if s.has(ExitsAfterList) {
			os.Exit(1)
		}
	case s.handleTask(m, send):
	case m.Method == "tools/call" || m.Method == CustomMethod:
		if value := s.tool(m, send); value != "" {
			result(value)
		}
	default:
		s.refuse(m, send, -32601, "no such method")
	}
}

func (s *scripted) listen(m *message, send func(string)) {
	if s.has(WithholdsListen) {
		return
	}
	send(notification("notifications/subscriptions/acknowledged",
		`{"_meta":{"io.modelcontextprotocol/subscriptionId":`+string(m.ID)+`},"notifications":{"toolsListChanged":true}}`))
	s.mu.Lock()
	s.listens++
	first := s.listens == 1
	s.mu.Unlock()
	if first && s.has(EndsListen) {
		s.reply(m, send, "result", `{"resultType":"complete"}`)
	}
	if first && s.has(CancelsListen) {
		send(notification("notifications/cancelled", `{"requestId":`+string(m.ID)+`}`))
	}
}

func (s *scripted) page(cursor string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.has(Shuffles) {
		s.tools = append(s.tools[1:], s.tools[0])
	}
	tools, next := s.tools, ""
	if s.has(Pages) || s.has(RepeatsCursor) {
		i, _ := strconv.Atoi(cursor)
		if tools = tools[i : i+1]; i+1 < len(s.tools) || s.has(RepeatsCursor) {
			next = fmt.Sprintf(`,"nextCursor":"%d"`, min(i+1, len(s.tools)-1))
		}
	}
	if next == "" && s.has(EmptyCursor) {
		next = `,"nextCursor":""`
	}
	if s.TTL > 0 {
		next += fmt.Sprintf(`,"ttlMs":%d`, s.TTL.Milliseconds())
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]` + next + `}`
}

// request sends a legacy request to the client, and returns its result or error.
func (s *scripted) request(m *message, send func(string), method, params string) json.RawMessage {
	answer := make(chan json.RawMessage, 1)
	s.mu.Lock()
	id := strconv.Itoa(len(s.asked))
	s.asked[id] = answer
	s.mu.Unlock()
	send(`{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":` + params + `}`)
	select {
	case got := <-answer:
		s.note("answer " + string(got))
		return got
	case <-m.gone:
		return nil
	}
}
