package testserver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Modes that give the scripted server tasks, in the form of its era. They need a journal.
//
// It then has the tools job, maybe-job (which a legacy client can call without a task) and
// read-job (marked read-only). A task notes "write KEY", and its result is the key, followed by the
// answer if it asked. These are the arguments:
//
//	"key"
//	"hold": true    it works until [Script.FinishTask] is called with the key
//	"ask": TEXT     it first asks for Form with that message
//	"early": true   a legacy server on stdio asks at once, and does not wait for tasks/result
//	"fail": true    it ends with the JSON-RPC error 4242
//	"ttl": MS       its time to live
//
// The journal also gets "cancel KEY", and "task-params JSON" for a legacy call's task member.
const (
	RunsTasks     Mode = "runs-tasks"      // only the process or HTTP session that started a task knows it
	StoresTasks   Mode = "stores-tasks"    // all that share the journal do
	CountsTaskIDs Mode = "counts-task-ids" // with RunsTasks: each session numbers its tasks from 1
)

// FinishTask lets the tasks that are held under a key end.
func (s Script) FinishTask(key string) { s.note("finish " + key) }

func (s Script) hasTasks() bool { return s.has(RunsTasks) || s.has(StoresTasks) }

var taskTools = []string{
	`{"name":"job","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}`,
	`{"name":"maybe-job","inputSchema":{"type":"object"},"execution":{"taskSupport":"optional"}}`,
	`{"name":"read-job","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"},"annotations":{"readOnlyHint":true}}`,
}

// task is kept in the journal, and so is all that happens to it.
type task struct {
	ID, Session, Created string

	Key, Ask          string
	Hold, Fail, Early bool
	TTL               *int
}

// handleTask reports whether m starts a task or is about one.
func (s *scripted) handleTask(m *message, send func(string)) bool {
	starts := m.Method == "tools/call" && strings.HasSuffix(m.Params.Name, "job")
	if !s.hasTasks() || (!starts && !strings.HasPrefix(m.Method, "tasks/")) {
		return false
	}
	declared := strings.Contains(string(m.Params.Meta["io.modelcontextprotocol/clientCapabilities"]), `"io.modelcontextprotocol/tasks"`)
	t := s.findTask(m.Params.TaskID)
	switch {
	case !s.Legacy && !declared:
		s.reply(m, send, "error", `{"code":-32021,"message":"Missing required client capability","data":{"requiredCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}`)
	case starts:
		s.startTask(m, send)
	case t == nil:
		s.refuse(m, send, -32602, "Task not found")
	case m.Method == "tasks/get":
		s.reply(m, send, "result", s.describeTask(t, "complete"))
	case m.Method == "tasks/cancel":
		s.note("cancel " + t.Key)
		s.reply(m, send, "result", s.describeTask(t, "complete"))
	case m.Method == "tasks/update" && !s.Legacy:
		s.note("input " + t.Key + " " + string(m.Params.InputResponses["q"]))
		s.reply(m, send, "result", `{"resultType":"complete"}`)
	case m.Method == "tasks/result" && s.Legacy:
		s.awaitTask(m, send, t)
	default:
		s.refuse(m, send, -32601, "no such method")
	}
	return true
}

func (s *scripted) startTask(m *message, send func(string)) {
	t := &task{}
	_ = json.Unmarshal(m.Params.Arguments, t)
	switch {
	case !s.Legacy:
	case m.Params.Task != nil:
		s.note("task-params " + string(m.Params.Task))
	case m.Params.Name == "maybe-job":
		s.reply(m, send, "result", `{"content":[{"type":"text","text":"no task"}]}`)
		return
	default:
		s.refuse(m, send, -32601, "this tool needs a task")
		return
	}
	t.ID, t.Session, t.Created = rand.Text(), s.id, time.Now().UTC().Format(time.RFC3339Nano)
	if s.has(CountsTaskIDs) {
		t.ID = strconv.Itoa(int(s.tasksStarted.Add(1)))
	}
	encoded, _ := json.Marshal(t)
	s.note("write " + t.Key)
	s.note("task " + string(encoded))
	result := s.describeTask(t, "task")
	if s.Legacy {
		result = `{"task":` + result + `}`
	}
	s.reply(m, send, "result", result)
	if s.Legacy && t.Early {
		s.askForTask(m, send, t)
	}
}

func (s *scripted) findTask(id string) *task {
	for _, line := range s.Noted("task ") {
		t := &task{}
		if json.Unmarshal([]byte(line), t) == nil && t.ID == id && (t.Session == s.id || s.has(StoresTasks)) {
			return t
		}
	}
	return nil
}

func (s *scripted) taskStatus(t *task) string {
	switch {
	case slices.Contains(s.Noted("cancel "), t.Key):
		return "cancelled"
	case t.Ask != "" && s.Noted("input "+t.Key+" ") == nil:
		return "input_required"
	case t.Hold && !slices.Contains(s.Noted("finish "), t.Key):
		return "working"
	case t.Fail:
		return "failed"
	}
	return "completed"
}

const taskError = `{"code":4242,"message":"the job broke"}`

func (s *scripted) taskResult(t *task) string {
	return `{"content":[{"type":"text","text":` + quote(t.Key+strings.Join(s.Noted("input "+t.Key+" "), "")) + `}]}`
}

func (s *scripted) describeTask(t *task, resultType string) string {
	status := s.taskStatus(t)
	if resultType == "task" {
		status = "working"
	}
	ttl, _ := json.Marshal(t.TTL)
	common := fmt.Sprintf(`"taskId":%q,"status":%q,"statusMessage":"it is %s","createdAt":%q,"lastUpdatedAt":%[4]q`, t.ID, status, status, t.Created)
	if s.Legacy {
		return fmt.Sprintf(`{%s,"ttl":%s,"pollInterval":%d}`, common, ttl, s.PollInterval.Milliseconds())
	}
	details := map[string]string{
		"input_required": `,"inputRequests":{"q":{"method":"elicitation/create","params":{"message":` + quote(t.Ask) + `,"requestedSchema":` + Form + `}}}`,
		"completed":      `,"result":` + s.taskResult(t),
		"failed":         `,"error":` + taskError,
	}
	return fmt.Sprintf(`{"resultType":%q,%s,"ttlMs":%s,"pollIntervalMs":%d%s}`, resultType, common, ttl, s.PollInterval.Milliseconds(), details[status])
}

func (s *scripted) askForTask(m *message, send func(string), t *task) {
	related := `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":` + quote(t.ID) + `}}`
	if answer := s.request(m, send, "elicitation/create", `{"message":`+quote(t.Ask)+`,"requestedSchema":`+Form+`,`+related+`}`); answer != nil {
		s.note("input " + t.Key + " " + string(answer))
	}
}

// awaitTask answers tasks/result, and asks the task's question meanwhile.
func (s *scripted) awaitTask(m *message, send func(string), t *task) {
	for {
		switch s.taskStatus(t) {
		case "input_required":
			if !t.Early {
				s.askForTask(m, send, t)
			}
		case "completed":
			s.reply(m, send, "result", s.taskResult(t))
			return
		case "failed":
			s.reply(m, send, "error", taskError)
			return
		case "cancelled":
			s.refuse(m, send, -32603, "the task was cancelled")
			return
		}
		select {
		case <-time.After(max(s.PollInterval, 10*time.Millisecond)):
		case <-m.gone:
			return
		}
	}
}
