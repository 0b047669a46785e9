package commands

import (
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
)

// State is where a server is in its life. Every configured server has one.
type State string

// The states, and what becomes of a call in each.
const (
	// Starting is the first attempt. A call waits.
	Starting State = "starting"
	// Connected servers take calls.
	Connected State = "connected"
	// Restarting servers were connected and are on their way back. A call waits.
	Restarting State = "restarting"
	// Idle servers are lazy, or were stopped for idleness. A call starts them.
	Idle State = "idle"
	// NeedsAuth servers wait for a login. A call fails at once.
	NeedsAuth State = "needs-auth"
	// Failed servers did not start, or have been down for 30 s. If they are still
	// retried, a call brings the next attempt forward and shares its outcome.
	Failed State = "failed"
	// Disabled servers are never contacted. A call fails at once.
	Disabled State = "disabled"
	// Stopped servers were closed or removed, or exited cleanly under a policy
	// that leaves them so. A call fails at once.
	Stopped State = "stopped"
)

// Status describes a server at one moment. Secrets in it are masked.
type Status struct {
	Server    string           `json:"server"`
	Transport config.Transport `json:"transport,omitzero"`
	// Prefix begins the names of the server's tools and prompts. It is empty if they have none.
	Prefix string `json:"prefix,omitzero"`
	// Required says that the server's entry or RequireAll marks it so.
	Required bool `json:"required,omitzero"`
	// Lazy says that its entry has it started only when it is needed.
	Lazy bool `json:"lazy,omitzero"`
	// Instance numbers the server's processes or HTTP sessions, from 1. It is the
	// running one or else the last, and 0 before the first.
	Instance int `json:"instance,omitzero"`
	// Owner is whose instance it is. Session is set once one has written to it.
	Owner Owner `json:"owner,omitzero"`
	// Sessions are those that use the instance now, sorted. Only a view's Instances names them, and only its own.
	Sessions []Owner   `json:"sessions,omitzero"`
	State    State     `json:"state"`
	Since    time.Time `json:"since,omitzero"`
	// LastEnd is how and when the last instance ended, or nil if none has.
	LastEnd *End `json:"last_end,omitzero"`
	// Cause is why the server is not connected, if something went wrong.
	Cause error `json:"-"`
	// Exit is how the last process ended, or nil if none has since the last connection.
	Exit *Exit `json:"exit,omitzero"`
	// Stderr holds the last lines that the process wrote there, made printable.
	Stderr []string `json:"stderr,omitzero"`
	// PID is the running child's process id, or 0.
	PID int `json:"pid,omitzero"`
	// Spared are programs that the server's past instances opened, and that still
	// run. They were not ended, because each may be the user's browser or editor.
	Spared []Process `json:"spared,omitzero"`
	// Usage is what the running child's tree uses, as measured up to 2 s ago, or nil
	// if there is none or it cannot be measured. It alone causes no [StatusChange].
	Usage *Usage `json:"usage,omitzero"`

	// Protocol, Info and Capabilities are from the latest connection.
	Protocol     string                 `json:"protocol,omitzero"`
	Info         mcp.Implementation     `json:"info,omitzero"`
	Capabilities mcp.ServerCapabilities `json:"capabilities,omitzero"`
	// Tools counts the server's tools in the catalogue.
	Tools int `json:"tools"`
	// Warnings name what was left out or looks wrong: a malformed tool, a clash
	// of names, a misspelt key.
	Warnings []string `json:"warnings,omitzero"`

	// Restarts counts the attempts that followed a failure or a lost connection.
	Restarts int `json:"restarts"`
	// NextAttempt is when the server will be tried again, or zero.
	NextAttempt time.Time `json:"next_attempt,omitzero"`
}

// Process names a running program.
type Process struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

// Usage is what all the processes of an instance use together.
type Usage struct {
	// Memory is in bytes. A page that the processes share counts once, and mapped files do not count.
	Memory int64 `json:"memory_bytes"`
	// CPU is the time that they have run, those that have ended included.
	CPU       time.Duration `json:"cpu_ns"`
	Processes int           `json:"processes"`
}

// End is how an instance ended.
type End struct {
	Instance int       `json:"instance"`
	Time     time.Time `json:"time"`
	Reason   EndReason `json:"reason"`
	// Exit is set for a process that ended by itself.
	Exit *Exit `json:"exit,omitempty"`
}

// EndReason says why an instance ended.
type EndReason string

// The reasons.
const (
	// EndedByFailure is a process that exited, a hang, or a connection or HTTP session that was lost.
	EndedByFailure EndReason = "failure"
	// EndedByIdleness follows the entry's idle timeout, or 30 minutes with no call and no client.
	EndedByIdleness EndReason = "idle"
	// EndedByLimit made room for another instance.
	EndedByLimit EndReason = "limit"
	// EndedByMemory passed the entry's limit on memory.
	EndedByMemory EndReason = "memory"
	// EndedByProcesses passed the entry's limit on processes.
	EndedByProcesses EndReason = "processes"
	// EndedBySession ended with its last session.
	EndedBySession EndReason = "session"
	// EndedByLogin gave way to a connection with another login, or with none.
	EndedByLogin   EndReason = "login"
	EndedByReload  EndReason = "reload"
	EndedByRestart EndReason = "restart"
	// EndedByHost was disabled, removed or closed.
	EndedByHost EndReason = "host"
)

// Exit is how a process ended.
type Exit struct {
	// Code is -1 if a signal ended the process.
	Code   int    `json:"code"`
	Signal string `json:"signal,omitempty"`
}

// StatusChange is a server's new status.
type StatusChange struct {
	Status
	// From is the state before. It is empty for the present state that starts a
	// watch and for a new server, and equal to State if only details changed.
	From State
	// Removed says that the server has left the runtime.
	Removed bool
	// Missed counts this server's changes that were dropped just before this
	// one because the reader was slow.
	Missed int
}

// ToolsChange is a server's new list of tools, which replaces its last.
type ToolsChange struct {
	Server string `json:"server"`
	// Tools is empty when the server's tools are withdrawn. It is shared between
	// watchers and must not be changed.
	Tools []Tool `json:"tools,omitzero"`
}

// EventKind tells events apart.
type EventKind string

// The kinds of event.
const (
	PromptsChanged   EventKind = "prompts-changed"
	ResourcesChanged EventKind = "resources-changed"
	// ResourceUpdated is about the subscribed resource in URI.
	ResourceUpdated EventKind = "resource-updated"
	// Notification is any notification that the runtime does not act on itself,
	// with its Method and Params.
	Notification EventKind = "notification"
	// FilesChanged says that a watched config file, or one that it includes, has
	// changed. It comes before the reload, which may have to wait for calls to drain.
	FilesChanged EventKind = "files-changed"
	// Reloaded follows each reading of changed config files; Changes says what
	// came of it, and Err if it failed.
	Reloaded EventKind = "reloaded"
)

// Event is news that is neither a status, instructions nor a tool list.
type Event struct {
	Kind    EventKind       `json:"kind"`
	Server  string          `json:"server,omitzero"`
	URI     string          `json:"uri,omitzero"`
	Method  string          `json:"method,omitzero"`
	Params  json.RawMessage `json:"params,omitzero"`
	Changes Changes         `json:"changes,omitzero"`
	Err     error           `json:"-"`
	// Missed counts the events that were dropped just before this one because
	// the reader was slow.
	Missed int `json:"missed,omitzero"`
}
