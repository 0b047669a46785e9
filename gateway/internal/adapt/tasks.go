package adapt

import (
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// HasLegacyTasks reports whether a version has tasks in the protocol itself.
func HasLegacyTasks(version string) bool { return version == "2025-11-25" }

// DeclareLegacyTasks returns a server's capabilities with tasks for tool calls.
func DeclareLegacyTasks(capabilities []byte) []byte {
	return jsonx.WithMember(capabilities, "tasks", []byte(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`))
}

// OptionalTask returns the definition of a tool that can be called with a task and without.
func OptionalTask(definition []byte) []byte {
	execution := jsonx.WithMember(jsonx.Field(definition, "execution"), "taskSupport", jsonx.Quote("optional"))
	return jsonx.WithMember(definition, "execution", execution)
}

// TaskID gives another id to the task that a result starts or describes, in either form.
func TaskID(result []byte, id string) []byte {
	rename := Text(func(string) string { return id })
	task := Lenient(Members(map[string]Rewrite{"taskId": rename}))
	meta := Lenient(Members(map[string]Rewrite{wire.MetaRelatedTask: task}))
	return Lenient(Members(map[string]Rewrite{"taskId": rename, "task": task, "_meta": meta}))(result)
}

// RelatedTo returns params or a result whose _meta says that they belong to a task.
func RelatedTo(object []byte, id string) []byte {
	if !jsonx.IsObject(object) {
		return object
	}
	task := jsonx.WithMember([]byte("{}"), "taskId", jsonx.Quote(id))
	meta := jsonx.WithMember(jsonx.Field(object, "_meta"), wire.MetaRelatedTask, task)
	return jsonx.WithMember(object, "_meta", meta)
}

// Unrelated returns params or a result whose _meta names no task.
func Unrelated(object []byte) []byte {
	return Lenient(Members(map[string]Rewrite{"_meta": UnrelatedMeta}))(object)
}

// UnrelatedMeta is [Unrelated] for the _meta itself.
func UnrelatedMeta(meta []byte) []byte {
	if meta == nil || jsonx.Field(meta, wire.MetaRelatedTask) == nil {
		return meta
	}
	return Members(map[string]Rewrite{wire.MetaRelatedTask: leaveOut})(meta)
}

// TaskResult rewrites the tool's result inside a modern task.
func TaskResult(task []byte, rule Rewrite) []byte {
	return Lenient(Members(map[string]Rewrite{"result": rule}))(task)
}
