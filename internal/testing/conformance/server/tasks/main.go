// Command tasks is a modern server on stdio, with the tools that the suite's tasks-* scenarios call.
package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

type object = map[string]any

type params struct {
	Name, TaskID string
	Arguments    struct {
		Name    string
		Seconds float64
	}
	InputResponses map[string]struct{ Content struct{ Name string } }
	Meta           map[string]json.RawMessage `json:"_meta"`
}

// task works until its questions are answered and its time has come.
type task struct {
	id            string
	created, ends time.Time
	questions     object
	cancelled     bool
	result        object // nil if it is to fail
}

type server struct{ tasks map[string]*task }

var errNeedsTasks = &wire.Error{
	Code: wire.CodeMissingCapability, Message: "this needs tasks",
	Data: []byte(`{"requiredCapabilities":{"extensions":{"` + wire.TasksExtension + `":{}}}}`),
}

func main() {
	s := server{tasks: map[string]*task{}}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var request struct {
			ID     json.RawMessage
			Method string
			Params params
		}
		if in.Decode(&request) != nil {
			return
		}
		if request.ID == nil {
			continue
		}
		reply := object{"jsonrpc": "2.0", "id": request.ID}
		if result, err := s.handle(request.Method, request.Params); err != nil {
			reply["error"] = err
		} else {
			reply["result"] = result
		}
		if out.Encode(reply) != nil {
			return
		}
	}
}

func (s server) handle(method string, p params) (object, *wire.Error) {
	switch method {
	case wire.Discover:
		capabilities := object{"tools": object{}, "extensions": object{wire.TasksExtension: object{}}}
		return complete(object{"supportedVersions": []string{"2026-07-28"}, "capabilities": capabilities}), nil
	case wire.ListTools:
		var tools []object
		for _, name := range []string{"greet", "slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input", "test_tool_with_task"} {
			tools = append(tools, object{"name": name, "inputSchema": object{"type": "object"}})
		}
		return complete(object{"tools": tools}), nil
	case wire.CallTool:
		return s.call(p)
	case wire.GetTask, wire.UpdateTask, wire.CancelTask:
		return s.aboutTask(method, p)
	}
	return nil, &wire.Error{Code: wire.CodeMethodNotFound, Message: "no such method"}
}

func (s server) call(p params) (object, *wire.Error) {
	takesTasks := wire.DeclaresTasks(p.Meta[wire.MetaCapabilities])
	work := time.Duration(p.Arguments.Seconds * float64(time.Second))
	t := &task{id: rand.Text(), created: time.Now(), ends: time.Now().Add(work), result: text("done")}
	switch {
	case p.Name == "greet":
		return text(fmt.Sprintf("Hello, %s!", p.Arguments.Name)), nil
	case p.Name == "slow_compute" && !takesTasks:
		time.Sleep(work)
		return t.result, nil
	case !takesTasks:
		return nil, errNeedsTasks
	}
	switch p.Name {
	case "failing_job":
		t.result["isError"] = true
	case "protocol_error_job":
		t.result = nil
	case "confirm_delete":
		t.questions = questions("confirm")
	case "multi_input":
		t.questions = questions("first", "second")
	case "test_tool_with_task":
		answer, answered := p.InputResponses["user_name"]
		if !answered {
			return object{"resultType": wire.ResultInputRequired, "inputRequests": questions("user_name")}, nil
		}
		t.result = text(fmt.Sprintf("Hello, %s!", answer.Content.Name))
	}
	s.tasks[t.id] = t
	return t.describe(wire.ResultTask, wire.TaskWorking), nil
}

func (s server) aboutTask(method string, p params) (object, *wire.Error) {
	t := s.tasks[p.TaskID]
	switch {
	case t == nil:
		return nil, &wire.Error{Code: wire.CodeInvalidParams, Message: "no such task"}
	case method == wire.GetTask:
		return t.details(), nil
	case method == wire.UpdateTask:
		for key := range p.InputResponses {
			delete(t.questions, key)
		}
	case len(t.questions) > 0 || time.Now().Before(t.ends):
		t.cancelled = true
	}
	return complete(object{}), nil
}

func (t *task) details() object {
	with := func(status, key string, value any) object {
		state := t.describe("complete", status)
		state[key] = value
		return state
	}
	switch {
	case t.cancelled:
		return t.describe("complete", wire.TaskCancelled)
	case len(t.questions) > 0:
		return with(wire.TaskInputRequired, "inputRequests", t.questions)
	case time.Now().Before(t.ends):
		return t.describe("complete", wire.TaskWorking)
	case t.result == nil:
		return with(wire.TaskFailed, "error", wire.Error{Code: wire.CodeInternalError, Message: "the job broke"})
	}
	return with(wire.TaskCompleted, "result", t.result)
}

func (t *task) describe(resultType, status string) object {
	created := t.created.UTC().Format(time.RFC3339Nano)
	return object{
		"resultType": resultType, "taskId": t.id, "status": status,
		"createdAt": created, "lastUpdatedAt": created, "ttlMs": 600_000, "pollIntervalMs": 100,
	}
}

func complete(result object) object {
	result["resultType"] = "complete"
	return result
}

func text(words string) object {
	return complete(object{"content": []object{{"type": "text", "text": words}}})
}

func questions(keys ...string) object {
	form := object{"type": "object", "properties": object{"name": object{"type": "string"}, "confirm": object{"type": "boolean"}}}
	requests := object{}
	for _, key := range keys {
		requests[key] = object{"method": wire.Elicit, "params": object{"message": key + "?", "requestedSchema": form}}
	}
	return requests
}
