// Package testserver holds the servers that the tests run: a scripted one,
// which writes raw JSON-RPC and can misbehave in named modes, as a child process
// or over HTTP; and a well-behaved one on go-sdk.
//
// Both have these tools:
//
//	echo     {"text"}            returns the text; marked read-only
//	write    {"key", "ms"}       notes "write KEY" in the journal, waits, returns the key
//	sleep    {"ms"}              returns "slept"; marked read-only
//	progress {"steps", "ms"}     reports each step, then returns "done"
//	ask      {"text", "url"}     asks for Form with that message, or to visit url; returns the answer's JSON
//	fail                         returns a result with isError
//	pid                          returns the process id
//	crash    {"key"}             notes "write KEY", then exits with code 3
//
// The scripted server has more; see its tool method.
package testserver

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
)

// Form is the schema that the ask tool sends.
const Form = `{"type":"object","properties":{"name":{"type":"string","minLength":2},"id":{"type":"integer","default":9007199254740993}},"required":["name"]}`

// Instructions is what both servers say of themselves.
const Instructions = "Use these tools with care."

// CustomMethod is a method outside the protocol, which the scripted server takes as it does tools/call.
const CustomMethod = "com.example/run"

// Mode is a way to misbehave.
type Mode string

// Modes of a child process.
const (
	OnSDK          Mode = "on-sdk"           // is the go-sdk server, not the scripted one
	Stubborn       Mode = "stubborn"         // ignores EOF and SIGTERM
	Helper         Mode = "helper"           // starts a stubborn child that holds its pipes
	SavesState     Mode = "saves-state"      // notes "saved" 200 ms after EOF
	FailsTwice     Mode = "fails-twice"      // exits with code 7 on its first two starts
	HangsAtStart   Mode = "hangs-at-start"   // reads nothing
	ExitsAfterList Mode = "exits-after-list" // exits after each listing
	ExitsOnProbe   Mode = "exits-on-probe"
	SingleThreaded Mode = "single-threaded" // handles one message at a time
	StderrFlood    Mode = "stderr-flood"    // 32 MiB before each reply, half of it with no newline
	Noise          Mode = "noise"           // banners, colours, JSON logs, numbers, CRLF, and text in front of messages
	LogsInput      Mode = "logs-input"      // copies what it reads to stdout, behind a prefix
	ByteAtATime    Mode = "byte-at-a-time"
	Indented       Mode = "indented" // pretty-prints its messages
)

// Modes of the protocol, on any transport.
const (
	IgnoresProbe     Mode = "ignores-probe"
	DeafAfterProbe   Mode = "deaf-after-probe" // answers nothing once it has seen the probe
	IgnoresPing      Mode = "ignores-ping"
	RejectsPing      Mode = "rejects-ping"
	StringIDs        Mode = "string-ids"
	StrayIDs         Mode = "stray-ids" // sends unknown and null ids, and each reply twice
	IDLast           Mode = "id-last"   // writes the id after the result
	Batches          Mode = "batches"   // wraps each message in an array
	NoVersionTag     Mode = "no-version-tag"
	SloppyGreeting   Mode = "sloppy-greeting"    // mistypes its initialize result
	WrongCapability  Mode = "wrong-capability"   // declares resources and prompts, which it lacks, and no tools
	Pages            Mode = "pages"              // lists one tool a page
	RepeatsCursor    Mode = "repeats-cursor"     // pages, and then gives its last cursor for ever
	EmptyCursor      Mode = "empty-cursor"       // ends each list with ""
	ChangesAfterList Mode = "changes-after-list" // announces a change after each listing
	Shuffles         Mode = "shuffles"           // lists its tools in another order each time
	EndsListen       Mode = "ends-listen"        // ends its first subscriptions/listen at once
	RefusesListen    Mode = "refuses-listen"
	WithholdsListen  Mode = "withholds-listen"
	CancelsListen    Mode = "cancels-listen"    // ends its first subscriptions/listen with notifications/cancelled
	AnnouncesNothing Mode = "announces-nothing" // does not declare listChanged
)

// Script says how a server behaves. The zero value is a sound modern server.
type Script struct {
	// Legacy rejects server/discover, with ProbeCode if that is set.
	Legacy    bool
	ProbeCode int
	Modes     []Mode
	// Version is what initialize answers, in place of 2025-11-25. With
	// RefusesOthers, an offer of any other gets an error that names it.
	Version       string
	RefusesOthers bool
	// TTL is the ttlMs of its tool lists.
	TTL time.Duration
	// PollInterval is what its tasks ask for.
	PollInterval time.Duration
	// StartDelay passes before a child reads anything.
	StartDelay time.Duration
	// Journal is a file that gets a line for each "start PID", each method
	// received, each "write KEY" and each "helper PID".
	Journal string
	// Tools are further definitions, raw. Calling one returns its name.
	Tools []string
}

func (s Script) has(m Mode) bool { return slices.Contains(s.Modes, m) }

const scriptVariable = "MCPVISOR_TEST_SERVER"

// Entry returns the entry of a child server that the running binary plays. Its
// main function or TestMain must begin with [Main].
func Entry(name string, s Script) config.Server {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		panic(err)
	}
	// Under the race detector a process would otherwise linger for a second at exit.
	return config.Server{Name: name, Command: self, Env: map[string]string{scriptVariable: string(encoded), "GORACE": "atexit_sleep_ms=0"}}
}

func (s Script) note(line string) {
	if s.Journal == "" {
		return
	}
	f, err := os.OpenFile(s.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return // the test is over, and its folder gone
	}
	defer f.Close()
	_, _ = f.WriteString(line + "\n")
}

// Noted returns the journal's lines that start with prefix, without it.
func (s Script) Noted(prefix string) []string {
	data, _ := os.ReadFile(s.Journal)
	var found []string
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			found = append(found, strings.TrimSpace(rest))
		}
	}
	return found
}
