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

// readMessage reads the object that data starts with. It gives no message for
// other JSON, such as a log line, and passes one without "jsonrpc" only where it
// cannot be mistaken for that. If strict, it passes none: the object may then be
// a piece of a broken message.
func readMessage(data []byte, strict bool) (m *Message, rest []byte, err error) {
	m = new(Message)
	var method, failure []byte
	tagged := false
	rest, err = jsonx.ScanObject(data, func(key, value []byte) {
		switch string(key) {
		case "jsonrpc":
			tagged = true
		case "id":
			m.ID = value
		case "method":
			method = value
		case "params":
			m.Params = value
		case "result":
			m.Result = value
		case "error":
			failure = value
		}
	})
	ok := m.ID != nil && (tagged || m.Result != nil)
	switch {
	case err != nil:
		return nil, nil, err
	case strict && !tagged:
		ok = false
	case !jsonx.IsNull(m.Result) && !isFailure(failure): // whatever else a sloppy reply carries
	case method != nil && jsonx.Unmarshal(method, &m.Method) == nil && m.Method != "":
		ok = tagged
	case !jsonx.IsNull(failure):
		m.Error = &commands.ServerError{}
		if ok = json.Unmarshal(failure, m.Error) == nil && m.Error.Code != 0; !ok {
			ok = tagged
			if m.Error.Message == "" && json.Unmarshal(failure, &m.Error.Message) != nil {
				m.Error.Message = string(failure)
			}
		}
	}
	if !ok {
		return nil, rest, nil
	}
	return m, rest, nil
}

// isFailure tells an error from the empty value that some servers send beside a result.
func isFailure(raw json.RawMessage) bool {
	if jsonx.IsNull(raw) {
		return false
	}
	e := jsonx.Lenient[commands.ServerError](raw)
	return e.Code != 0 || e.Message != "" || jsonx.Lenient[string](raw) != ""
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
		rest, ok := takeValue(data, failures > 0, found, noise)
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

func takeValue(data []byte, strict bool, found func(*Message), noise func([]byte)) (rest []byte, ok bool) {
	switch data[0] {
	case '{':
		m, rest, err := readMessage(data, strict)
		if m != nil {
			found(m)
		} else if err == nil {
			noise(data[:len(data)-len(rest)])
		}
		return rest, err == nil
	case '[':
		var batch []json.RawMessage
		rest, err := jsonx.Parse(data, &batch)
		if err != nil {
			return nil, false
		}
		for _, item := range batch {
			if item[0] == '{' {
				takeValue(item, strict, found, noise)
			} else {
				noise(item)
			}
		}
		return rest, true
	}
	return nil, false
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
	if some {
		return
	}
	if id := brokenReply(line); id != 0 {
		r.Failed(id, errMalformed)
	}
}

// brokenReply returns the id of a line that is a reply but for its syntax, or 0.
func brokenReply(line []byte) int64 {
	if !bytes.Contains(line, []byte(`"jsonrpc"`)) {
		return 0
	}
	return sniffID(line, line)
}
