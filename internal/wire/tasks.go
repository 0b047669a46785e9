package wire

import (
	"encoding/json"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Tasks have two forms: that of protocol 2025-11-25, and the modern era's extension.
const (
	// TasksExtension is the modern form's identifier in the capabilities.
	TasksExtension = "io.modelcontextprotocol/tasks"
	// ResultTask is the resultType by which a modern server says that it has started a task.
	ResultTask = "task"
	// MetaRelatedTask holds a [TaskID] in the _meta of a legacy message that belongs to a task.
	MetaRelatedTask = "io.modelcontextprotocol/related-task"
)

// Requests about a task. Only the legacy form has TaskResult, and only the modern one UpdateTask.
const (
	GetTask    = "tasks/get"
	TaskResult = "tasks/result"
	UpdateTask = "tasks/update"
	CancelTask = "tasks/cancel"
)

// The statuses of a task.
const (
	TaskWorking       = "working"
	TaskInputRequired = "input_required"
	TaskCompleted     = "completed"
	TaskFailed        = "failed"
	TaskCancelled     = "cancelled"
)

// TaskID is the params of a request about a task.
type TaskID struct {
	ID string `json:"taskId"`
}

// taskCommon has the members that both forms spell alike.
type taskCommon struct {
	ID      string `json:"taskId"`
	Status  string `json:"status"`
	Message string `json:"statusMessage,omitempty"`
	Created string `json:"createdAt"`
	Updated string `json:"lastUpdatedAt"`
}

// Task is the state of a task. It encodes as the modern form. Times are in milliseconds.
type Task struct {
	taskCommon
	TTL          *float64 `json:"ttlMs"` // nil for no limit
	PollInterval float64  `json:"pollIntervalMs,omitempty"`

	// The legacy form gives these through [TaskResult].
	Requests map[string]InputRequest `json:"inputRequests,omitempty"`
	Result   json.RawMessage         `json:"result,omitempty"`
	Error    json.RawMessage         `json:"error,omitempty"`
}

// LegacyTask is a [Task] in the form of 2025-11-25.
type LegacyTask struct {
	taskCommon
	TTL          *float64 `json:"ttl"`
	PollInterval float64  `json:"pollInterval,omitempty"`
}

// Legacy returns the task in the form of 2025-11-25.
func (t *Task) Legacy() LegacyTask { return LegacyTask{t.taskCommon, t.TTL, t.PollInterval} }

// HasEnded reports whether the task's status is final.
func (t *Task) HasEnded() bool {
	return t.Status == TaskCompleted || t.Status == TaskFailed || t.Status == TaskCancelled
}

// maxTaskLife is how long a task that nobody asks about is remembered at most.
const maxTaskLife = 24 * time.Hour

// Life returns how long to remember the task from now on: for its TTL, but a day at most.
func (t *Task) Life() time.Duration {
	if t.TTL == nil || *t.TTL >= float64(maxTaskLife.Milliseconds()) {
		return maxTaskLife
	}
	return time.Duration(max(*t.TTL, 0)) * time.Millisecond
}

// ReadTask reads the result of [GetTask], or one that starts a task, in either form.
// The ID is empty if the result holds no task.
func ReadTask(result json.RawMessage) Task {
	if inner := jsonx.Field(result, "task"); jsonx.IsObject(inner) && jsonx.Field(result, "taskId") == nil {
		result = inner
	}
	both := jsonx.Lenient[struct {
		Task
		LegacyTTL          *float64 `json:"ttl"`
		LegacyPollInterval float64  `json:"pollInterval"`
	}](result)
	if both.TTL == nil {
		both.TTL = both.LegacyTTL
	}
	if both.PollInterval == 0 {
		both.PollInterval = both.LegacyPollInterval
	}
	return both.Task
}

// RelatedTask returns the id of the task that a legacy message's params belong to, or "".
func RelatedTask(params json.RawMessage) string {
	return jsonx.Lenient[TaskID](jsonx.Field(jsonx.Field(params, "_meta"), MetaRelatedTask)).ID
}

// DeclaresTasks reports whether a modern peer's capabilities have the extension.
func DeclaresTasks(capabilities json.RawMessage) bool {
	return jsonx.IsObject(jsonx.Field(jsonx.Field(capabilities, "extensions"), TasksExtension))
}

// WithTasks returns capabilities that have the extension.
func WithTasks(capabilities json.RawMessage) json.RawMessage {
	if DeclaresTasks(capabilities) {
		return capabilities
	}
	extensions := jsonx.WithMember(jsonx.Field(capabilities, "extensions"), TasksExtension, []byte("{}"))
	return jsonx.WithMember(capabilities, "extensions", extensions)
}
