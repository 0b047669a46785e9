package connect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// replayID begins the ids of the requests that are repeated for a new daemon, whose replies the editor has had.
const replayID = `"mcpvisor-replay-`

// harmless are the methods that can be sent twice.
var harmless = []string{
	wire.Initialize, wire.Discover, wire.Ping, wire.SetLogLevel, wire.Listen, wire.Subscribe, wire.Unsubscribe,
	wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates,
}

// session is what must be known of an editor to carry it over to another daemon. It does no I/O, and is safe for concurrent use.
type session struct {
	mu    sync.Mutex
	known control.Editor

	// What the editor has set up. A message with no method has not come.
	initialize, logLevel wire.Message
	initialized          bool
	subscriptions        map[string]wire.Message // by URI

	requests  map[string]*request // the editor's that have no reply yet, by id
	serial    int
	questions map[string]bool // the daemon's requests that have none, by id
}

type request struct {
	wire.Message // with params only if it can be sent again
	serial       int
	canResend    bool
	// tool and modern are for the result that tells of a lost call.
	tool   string
	modern bool
	// acknowledged says that a subscriptions/listen has been.
	acknowledged bool
}

func newSession() session {
	return session{subscriptions: map[string]wire.Message{}, requests: map[string]*request{}, questions: map[string]bool{}}
}

func (s *session) editor() control.Editor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known
}

func (s *session) noteFromEditor(m wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.IsReply():
		delete(s.questions, string(m.ID))
	case m.Method == wire.Initialized:
		s.initialized = true
	case m.Method == wire.Cancelled:
		delete(s.requests, string(jsonx.Field(m.Params, "requestId")))
	case m.IsRequest():
		s.serial++
		r := &request{Message: wire.Message{ID: bytes.Clone(m.ID), Method: m.Method}, serial: s.serial}
		if slices.Contains(harmless, m.Method) {
			r.Params, r.canResend = bytes.Clone(m.Params), true
		} else if m.Method == wire.CallTool {
			r.tool, _ = jsonx.String(jsonx.Field(m.Params, "name"))
			r.modern = s.initialize.Method == ""
		}
		s.requests[string(m.ID)] = r
	}
}

// noteUnsent keeps requests of which no byte has reached the daemon, for the next one.
func (s *session) noteUnsent(messages []wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range messages {
		if r := s.requests[string(m.ID)]; r != nil && m.IsRequest() {
			r.Params, r.canResend = bytes.Clone(m.Params), true
		}
	}
}

// noteFromDaemon reports whether m is for the editor, and returns what it gets instead if not.
func (s *session) noteFromDaemon(m wire.Message) (instead []wire.Message, isForEditor bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.IsReply():
		s.settle(m)
		return nil, !bytes.HasPrefix(m.ID, []byte(replayID))
	case m.IsRequest():
		s.questions[string(m.ID)] = true
	case m.Method == wire.Cancelled:
		delete(s.questions, string(jsonx.Field(m.Params, "requestId")))
	case m.Method == control.WrittenMethod:
		s.known.Written, s.known.Told = jsonx.Lenient[control.WrittenParams](m.Params).Servers, nil
		return nil, false
	case m.Method == control.GoodbyeMethod:
		return nil, false
	case m.Method == wire.ListenAcknowledged:
		return s.noteAcknowledged(m.Params)
	}
	return nil, true
}

// settle takes a reply, and notes what its request has set up.
func (s *session) settle(reply wire.Message) {
	r := s.requests[string(reply.ID)]
	delete(s.requests, string(reply.ID))
	if r == nil || reply.Error != nil {
		return
	}
	uri, _ := jsonx.String(jsonx.Field(r.Params, "uri"))
	switch r.Method {
	case wire.Initialize:
		s.initialize = r.Message
	case wire.SetLogLevel:
		s.logLevel = r.Message
	case wire.Subscribe:
		s.subscriptions[uri] = r.Message
	case wire.Unsubscribe:
		delete(s.subscriptions, uri)
	}
}

// noteAcknowledged turns a new daemon's acknowledgement of an old subscription into the news that anything may have changed.
func (s *session) noteAcknowledged(params json.RawMessage) (instead []wire.Message, isForEditor bool) {
	meta := jsonx.Field(params, "_meta")
	r := s.requests[string(jsonx.Field(meta, wire.MetaSubscriptionID))]
	if r == nil {
		return nil, true
	}
	if !r.acknowledged {
		r.acknowledged = true
		return nil, true
	}
	wanted := jsonx.Field(params, "notifications")
	for _, list := range []struct{ key, method string }{
		{"toolsListChanged", wire.ToolsChanged}, {"promptsListChanged", wire.PromptsChanged}, {"resourcesListChanged", wire.ResourcesChanged},
	} {
		if string(jsonx.Field(wanted, list.key)) == "true" {
			instead = append(instead, wire.Message{Method: list.method, Params: fmt.Appendf(nil, `{"_meta":%s}`, meta)})
		}
	}
	for _, uri := range jsonx.Lenient[[]json.RawMessage](jsonx.Field(wanted, "resourceSubscriptions")) {
		instead = append(instead, wire.Message{Method: wire.ResourceUpdated, Params: fmt.Appendf(nil, `{"_meta":%s,"uri":%s}`, meta, uri)})
	}
	return instead, false
}

func (s *session) inOrder() []*request {
	return slices.SortedFunc(maps.Values(s.requests), func(a, b *request) int { return cmp.Compare(a.serial, b.serial) })
}

// lose follows the end of a daemon. It returns what withdraws its questions, and answers the requests that may have run.
func (s *session) lose() (forEditor []wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.questions {
		forEditor = append(forEditor, wire.Message{Method: wire.Cancelled, Params: fmt.Appendf(nil, `{"requestId":%s}`, id)})
	}
	clear(s.questions)
	for _, r := range s.inOrder() {
		if r.canResend {
			continue
		}
		delete(s.requests, string(r.ID))
		forEditor = append(forEditor, r.outcomeUnknown())
		if r.Method == wire.CallTool {
			s.known.Told = append(s.known.Told, r.tool)
		}
	}
	return forEditor
}

func (r *request) outcomeUnknown() wire.Message {
	words := "the mcpvisor daemon ended, and the request may or may not have run"
	if r.Method != wire.CallTool {
		return wire.Message{ID: r.ID, Error: &wire.Error{Code: wire.CodeInternalError, Message: words}}
	}
	result := []byte("{")
	if r.modern {
		result = append(result, wire.CompleteMember+","...)
	}
	result = append(result, `"isError":true,"content":[`...)
	result = wire.AppendTextBlock(result, words+"; "+commands.ErrStateLost.Error())
	return wire.Message{ID: r.ID, Result: append(result, "]}"...)}
}

// awaitsReply does not count a subscription, which never has one.
func (s *session) awaitsReply() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.inOrder(), func(r *request) bool { return r.Method != wire.Listen })
}

// giveUp answers the requests that wait for a daemon which cannot be had. Subscriptions wait on.
func (s *session) giveUp(why error) (forEditor []wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.inOrder() {
		if r.Method != wire.Listen {
			delete(s.requests, string(r.ID))
			forEditor = append(forEditor, notSent(r.ID, why))
		}
	}
	return forEditor
}

// resume returns what a new daemon must be sent, and what tells a legacy editor that anything may have changed.
func (s *session) resume(name string) (replay, news []wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known.Name, s.known.Resumed = name, true
	repeat := func(m wire.Message) {
		if m.Method != "" {
			m.ID = fmt.Appendf(nil, `%s%d"`, replayID, len(replay))
			replay = append(replay, m)
		}
	}
	repeat(s.initialize)
	if s.initialize.Method != "" && s.initialized {
		replay = append(replay, wire.Message{Method: wire.Initialized})
		news = []wire.Message{{Method: wire.ToolsChanged}, {Method: wire.PromptsChanged}, {Method: wire.ResourcesChanged}}
	}
	repeat(s.logLevel)
	for _, uri := range slices.Sorted(maps.Keys(s.subscriptions)) {
		repeat(s.subscriptions[uri])
		news = append(news, wire.Message{Method: wire.ResourceUpdated, Params: s.subscriptions[uri].Params})
	}
	for _, r := range s.inOrder() {
		replay = append(replay, r.Message)
		r.canResend = slices.Contains(harmless, r.Method) // an unsent call is now sent
	}
	return replay, news
}
