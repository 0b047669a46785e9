package transport

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Message is a message from a server, in the server's bytes. The receiver may keep them.
type Message struct {
	ID     json.RawMessage
	Method string // empty in a reply
	Params json.RawMessage
	Result json.RawMessage
	Error  *commands.ServerError
	// Via is the id of the request that caused the message, if the transport can tell.
	Via int64
}

// ParseID reads one of our ids as a server may echo it: 7, "7" or 7.0. It
// returns 0 for anything else.
func ParseID(raw json.RawMessage) int64 {
	id, _ := strconv.ParseInt(string(bytes.TrimSuffix(bytes.Trim(raw, `"`), []byte(".0"))), 10, 64)
	return id
}

type envelope struct {
	Version json.RawMessage `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`
}

// message returns nil for other JSON, such as a log line. A message without
// "jsonrpc" passes only where it cannot be mistaken for one.
func (e *envelope) message() *Message {
	m := &Message{ID: e.ID, Method: e.Method, Params: e.Params, Result: e.Result}
	tagged := e.Version != nil
	switch {
	case e.Method != "":
		if !tagged {
			return nil
		}
	case !jsonx.IsNull(e.Error):
		m.Error = &commands.ServerError{}
		if json.Unmarshal(e.Error, m.Error) != nil || m.Error.Code == 0 {
			if !tagged {
				return nil
			}
			if m.Error.Message == "" && json.Unmarshal(e.Error, &m.Error.Message) != nil {
				m.Error.Message = string(e.Error)
			}
		}
	case e.ID == nil || (e.Result == nil && !tagged):
		return nil
	}
	return m
}

var errMalformed = errors.New("the reply is not valid JSON")

// maxFalseStarts keeps the search for a message in a line linear.
const maxFalseStarts = 8

// split finds the messages in one line or body: usually just one, but also a
// batch, several in a row, or one behind stray text. The rest goes to noise.
func split(data []byte, found func(*Message), noise func([]byte)) {
	for failures := 0; ; {
		if data = bytes.TrimSpace(data); len(data) == 0 {
			return
		}
		rest, ok := takeValue(data, found, noise)
		if !ok {
			next := len(data)
			if failures++; failures <= maxFalseStarts {
				if at := messageStart().FindIndex(data[1:]); at != nil {
					next = 1 + at[0]
				}
			}
			noise(data[:next])
			rest = data[next:]
		}
		data = rest
	}
}

func takeValue(data []byte, found func(*Message), noise func([]byte)) (rest []byte, ok bool) {
	var batch []envelope
	var err error
	switch data[0] {
	case '{':
		batch = make([]envelope, 1)
		rest, err = jsonx.Parse(data, &batch[0])
	case '[':
		batch, rest, err = parseBatch(data)
	default:
		return nil, false
	}
	if err != nil {
		return nil, false
	}
	some := false
	for i := range batch {
		if m := batch[i].message(); m != nil {
			found(m)
			some = true
		}
	}
	if !some {
		noise(data[:len(data)-len(rest)])
	}
	return rest, true
}

func parseBatch(data []byte) (batch []envelope, rest []byte, err error) {
	rest, err = jsonx.Parse(data, &batch)
	return batch, rest, err
}

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

const versionMember = `"jsonrpc"\s*:\s*"2\.0"\s*`

var (
	messageStart = pattern(`\{\s*"(?:jsonrpc|id|result|error|method|params)"`)
	idFirst      = pattern(`^\s*\{\s*(?:` + versionMember + `,\s*)?"id"\s*:\s*"?(\d+)"?\s*,\s*(?:` + versionMember + `,\s*)?"(?:result|error)"`)
	resultFirst  = pattern(`^\s*\{\s*(?:` + versionMember + `,\s*)?"(?:result|error)"`)
	idLast       = pattern(`"id"\s*:\s*"?(\d+)"?\s*(?:,\s*` + versionMember + `)?\}\s*$`)
)

// edge is how much of each end of a line is searched for an id.
const edge = 256

// sniffID returns the id of a reply that cannot be parsed, or 0. SDKs put it
// either before the result or after it.
func sniffID(head, tail []byte) int64 {
	head, tail = head[:min(len(head), edge)], tail[max(0, len(tail)-edge):]
	match := idFirst().FindSubmatch(head)
	if match == nil && resultFirst().Match(head) {
		match = idLast().FindSubmatch(tail)
	}
	if match == nil {
		return 0
	}
	return ParseID(match[1])
}

// deliver hands the messages of a line to r. If the line is a broken reply, its
// request fails now and does not wait for a timeout.
func deliver(line []byte, r Receiver) {
	some := false
	split(line, func(m *Message) { some = true; r.Receive(m) }, r.Noise)
	if some || !bytes.Contains(line, []byte(`"jsonrpc"`)) {
		return
	}
	if id := sniffID(line, line); id != 0 {
		r.Failed(id, errMalformed)
	}
}
