package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// heartbeat is the longest silence on a stream. Only a write shows that a browser has vanished.
const heartbeat = 30 * time.Second

// streamEvents keeps a page up to date. It starts with everything, so a page that
// is reloaded needs nothing else. A slow page skips states, and holds up nobody.
func streamEvents(w http.ResponseWriter, req *http.Request, u *user) {
	ctx := req.Context()
	u.view.KeepAlive(ctx)
	statuses, tools := u.view.WatchStatus(ctx), u.view.WatchTools(ctx)

	w.Header().Set("Content-Type", "text/event-stream")
	stream := eventStream{w: w, sent: map[string]string{}}
	stream.send("model", u.model.name)
	lastID := 0
	for open := true; open; {
		news, changed := u.transcript.since(lastID)
		if len(news.Entries) > 0 {
			lastID = news.Entries[len(news.Entries)-1].ID
		}
		stream.send("questions", u.forms())
		stream.send("transcript", news)
		if stream.flush() != nil {
			return
		}

		// The watch channels are closed when the request, the user or the runtime ends.
		select {
		case <-changed:
		case _, open = <-statuses:
			stream.send("servers", serverRows(u.view.Statuses()))
		case _, open = <-tools:
			stream.send("tools", toolRows(u))
		case <-time.After(heartbeat):
			stream.send("heartbeat", time.Now())
		}
	}
}

// eventStream writes server-sent events.
type eventStream struct {
	w       http.ResponseWriter
	sent    map[string]string // the last data of each event
	pending []byte
}

// send queues an event, unless it would repeat the last of that name.
func (s *eventStream) send(name string, value any) {
	data, _ := json.Marshal(value) // the page's types always encode
	if s.sent[name] != string(data) {
		s.sent[name] = string(data)
		s.pending = fmt.Appendf(s.pending, "event: %s\ndata: %s\n\n", name, data)
	}
}

func (s *eventStream) flush() error {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(heartbeat))
	_, err := s.w.Write(s.pending)
	s.pending = nil
	return cmp.Or(err, control.Flush())
}

// serverRow is what a user may see of a status. Why a server failed is for the operator, and is in the log.
type serverRow struct {
	Name  string         `json:"name"`
	State commands.State `json:"state"`
}

func serverRows(statuses []commands.Status) []serverRow {
	rows := []serverRow{}
	for _, status := range statuses {
		rows = append(rows, serverRow{status.Server, status.State})
	}
	return rows
}

type toolRow struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

func toolRows(u *user) []toolRow {
	rows := []toolRow{}
	for _, op := range u.view.Operations() {
		rows = append(rows, toolRow{op.Name, op.Summary})
	}
	return rows
}
