// Package control is how a command talks to the daemon, or to a running serve --http.
//
// Each exchange has a connection of its own, on a Unix socket that only one account can
// reach. The command sends a [Request], and gets replies until one is the last. Both are
// lines of JSON, but for the bytes of a [Result]. To hang up is to cancel.
//
// The two ends must be of one version, but for Down and a resumed Connect. So the
// members that those two use must never change.
package control

import (
	"encoding/json"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/journal"
	"github.com/mcpvisor/mcpvisor/commands"
)

// Op is what a request asks for.
type Op string

// What both the daemon and serve do, for a config.
const (
	Status  Op = "status"
	Logs    Op = "logs"
	History Op = "history"
	Restart Op = "restart"
)

// What only the daemon does.
const (
	Up   Op = "up"
	Down Op = "down"
	// Connect turns the connection into an MCP client's, after its reply.
	Connect Op = "connect"
	// Open gives a shell session its servers. Its reply has a [Listing].
	Open Op = "open"
	// Forward makes a [ServerRequest] in a shell session. It repeats all that Open was given.
	Forward Op = "forward"
)

// Request begins an exchange.
type Request struct {
	Version string `json:"version"`
	Op      Op     `json:"op"`
	// Config is the real paths of the config's files. Down with none stops the daemon.
	Config    []string   `json:"config,omitempty"`
	Workspace *Workspace `json:"workspace,omitempty"`
	// Servers narrows Status and Open, and names the server of Logs and Restart.
	Servers []string `json:"servers,omitempty"`

	Editor  *Editor        `json:"editor,omitempty"`
	Shell   *Shell         `json:"shell,omitempty"`
	Forward *ServerRequest `json:"forward,omitempty"`

	// Follow has Logs go on. Limit and Payloads are for History.
	Follow   bool `json:"follow,omitempty"`
	Limit    int  `json:"limit,omitempty"`
	Payloads bool `json:"payloads,omitempty"`
}

// Workspace is all that a config's meaning depends on beside its files. The daemon reads the config as its client would.
type Workspace struct {
	// Files are absolute, with their links unresolved, since a file's place tells its dialect.
	Files   []string `json:"files"`
	Dir     string   `json:"dir"`
	Environ []string `json:"environ"`
	Roots   []string `json:"roots,omitempty"`
}

// Editor is the MCP client behind connect.
type Editor struct {
	Name string `json:"name"`
	// Resumed says that it has been connected before. It has written to the servers in
	// Written, and has been told of the loss in its calls of the tools in Told.
	Resumed bool     `json:"resumed,omitempty"`
	Written []string `json:"written,omitempty"`
	Told    []string `json:"told,omitempty"`
}

// The notifications that the daemon adds to an editor's connection, for connect alone.
const (
	// WrittenMethod brings the new [Editor.Written], as an array in "servers".
	WrittenMethod = "mcpvisor/written"
	// GoodbyeMethod says that the connection ends because somebody asked for that.
	GoodbyeMethod = "mcpvisor/goodbye"
)

// Shell is the commands of one folder, with one --session.
type Shell struct {
	Name string `json:"name"`
	// Mark is the file that says where the session has written.
	Mark string `json:"mark"`
	// List has Open wait for the servers' listings, and Start for the servers themselves.
	List  bool `json:"list,omitempty"`
	Start bool `json:"start,omitempty"`
	// Tool is the only one that the command needs. If there is none of this name, it gets all.
	Tool string `json:"tool,omitempty"`
}

// ServerRequest is a shell's request of a server. Bytes of JSON travel as []byte, which keeps them as they are.
type ServerRequest struct {
	// Method is the protocol's. That of waiting for a task is tasks/result.
	Method string `json:"method"`
	// Name is a tool's, a prompt's or else a server's.
	Name      string            `json:"name,omitempty"`
	URI       string            `json:"uri,omitempty"`
	Arguments []byte            `json:"arguments,omitempty"`
	Values    map[string]string `json:"values,omitempty"`
	Task      commands.Task     `json:"task,omitzero"`
	Detach    bool              `json:"detach,omitempty"`
	// Timeout is how long the shell will wait, or 0.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Reply is one step of an answer.
type Reply struct {
	Last  bool                `json:"last,omitempty"`
	Error *commands.ErrorJSON `json:"error,omitempty"`
	PID   int                 `json:"pid,omitempty"`

	Listing *Listing       `json:"listing,omitempty"`
	Lines   []journal.Line `json:"lines,omitempty"`
	Calls   []journal.Call `json:"calls,omitempty"`

	Progress *commands.Progress `json:"progress,omitempty"`
	// Question is asked under the number in Asked, and Withdrawn names one that has ended.
	Question  *commands.Question `json:"question,omitempty"`
	Asked     int                `json:"asked,omitempty"`
	Withdrawn int                `json:"withdrawn,omitempty"`
	Result    *Result            `json:"result,omitempty"`
}

// Answer is what a command sends after its request, for a question.
type Answer struct {
	Asked  int             `json:"asked"`
	Answer commands.Answer `json:"answer"`
}

// Listing is servers as somebody sees them.
type Listing struct {
	Statuses []commands.Status `json:"statuses"`
	Tools    []Tool            `json:"tools,omitempty"`
	Prompts  []commands.Prompt `json:"prompts,omitempty"`
}

// Tool is a tool with what its own JSON leaves out: its whole definition, and its examples for search.
type Tool struct {
	Tool     commands.Tool `json:"tool"`
	Raw      []byte        `json:"raw"`
	Examples []string      `json:"examples,omitempty"`
}

// Result is the outcome of a [ServerRequest].
type Result struct {
	// Raw may be large, so it follows its reply's line as it is. [Send] sets RawSize.
	Raw       []byte                      `json:"-"`
	RawSize   int                         `json:"rawSize,omitempty"`
	Restarted bool                        `json:"restarted,omitempty"`
	Task      *commands.Task              `json:"task,omitempty"`
	Status    commands.TaskStatus         `json:"status,omitzero"`
	Resources []commands.Resource         `json:"resources,omitempty"`
	Templates []commands.ResourceTemplate `json:"templates,omitempty"`
}

// WrittenParams are those of [WrittenMethod].
type WrittenParams struct {
	Servers []string `json:"servers"`
}

func encodeLine[T any](value T) ([]byte, error) {
	line, err := json.Marshal(value)
	return append(line, '\n'), err
}
