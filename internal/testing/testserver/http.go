package testserver

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// HTTP is the scripted server over streamable HTTP, or over SSE. Tests stage
// HTTP faults by wrapping it.
type HTTP struct {
	Script
	// SSE speaks only the HTTP+SSE transport.
	SSE bool
	// JSON answers with JSON bodies where it would use event streams.
	JSON bool
	// Expired is the status for an unknown session. The default is 404.
	Expired int

	mu       sync.Mutex
	sessions map[string]*httpSession
}

type httpSession struct {
	*scripted
	standing chan string // messages outside any request
}

// Forget drops all sessions.
func (h *HTTP) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessions = nil
}

// session returns the session with this id. The empty id is the modern era's.
func (h *HTTP) session(id string, create bool) *httpSession {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions[id] == nil && create {
		s := &httpSession{standing: make(chan string, 1024)}
		s.scripted = newScripted(h.Script, func(message string) { s.standing <- message })
		if h.sessions == nil {
			h.sessions = map[string]*httpSession{}
		}
		h.sessions[id] = s
	}
	return h.sessions[id]
}

func (h *HTTP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	if h.SSE {
		h.serveSSE(w, r, body)
		return
	}
	id := r.Header.Get("Mcp-Session-Id")
	if strings.Contains(string(body), `"method":"initialize"`) {
		id = rand.Text()
		h.session(id, true)
		w.Header().Set("Mcp-Session-Id", id)
	}
	s := h.session(id, id == "" && r.Method == http.MethodPost)
	switch {
	case r.Method == http.MethodGet && id == "":
		w.WriteHeader(http.StatusMethodNotAllowed)
	case s == nil && h.Expired != 0:
		http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request"}}`, h.Expired)
	case s == nil:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		s.pour(eventWriter(w), r)
	case r.Method == http.MethodDelete:
		h.note("DELETE")
	default:
		h.post(w, r, s, s.receive(body))
	}
}

func (h *HTTP) post(w http.ResponseWriter, r *http.Request, s *httpSession, m *message) {
	m.gone = r.Context().Done()
	switch {
	case m.ID == nil || m.Method == "":
		s.handle(m, s.notify)
		w.WriteHeader(http.StatusAccepted)
	case h.JSON && m.Method != "subscriptions/listen":
		w.Header().Set("Content-Type", "application/json")
		s.handle(m, func(message string) { _, _ = io.WriteString(w, message) })
	default:
		send := eventWriter(w)
		s.handle(m, send)
		if m.Method == "subscriptions/listen" && !h.has(RefusesListen) {
			s.pour(send, r)
		}
	}
}

func (h *HTTP) serveSSE(w http.ResponseWriter, r *http.Request, body []byte) {
	if r.Method == http.MethodGet {
		id := rand.Text()
		s, send := h.session(id, true), eventWriter(w)
		fmt.Fprintf(w, "event: endpoint\ndata: /messages?session=%s\n\n", id)
		_ = http.NewResponseController(w).Flush()
		s.pour(send, r)
	} else if s := h.session(r.URL.Query().Get("session"), false); s == nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
	} else {
		go s.handle(s.receive(body), s.notify)
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *httpSession) pour(send func(string), r *http.Request) {
	for {
		select {
		case message := <-s.standing:
			send(message)
		case <-r.Context().Done():
			return
		}
	}
}

func eventWriter(w http.ResponseWriter) func(string) {
	w.Header().Set("Content-Type", "text/event-stream")
	flusher := http.NewResponseController(w)
	_ = flusher.Flush()
	return func(message string) {
		fmt.Fprintf(w, ": comment\r\nevent: message\r\ndata: %s\r\n\r\n", message)
		_ = flusher.Flush()
	}
}
