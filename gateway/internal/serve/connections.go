package serve

import (
	"container/list"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	headerWait     = 10 * time.Second
	idleWait       = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// NewHTTPServer returns an HTTP server with a deadline for every read and write,
// and with [Limits.MaxConnections] or atMost connections, whichever is less. A long response renews its own deadline.
func (s *Server) NewHTTPServer(handler http.Handler, atMost int) *http.Server {
	open := &connections{server: s, atMost: atMost, all: map[net.Conn]*list.Element{}}
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerWait,
		ReadTimeout:       transferWait,
		WriteTimeout:      transferWait,
		IdleTimeout:       idleWait,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnState:         open.onState,
	}
}

// connections keeps an HTTP server within its limit. The connection that has
// waited longest for a whole request makes room for a new one, so that idle
// connections lock nobody out. If all others are being served, the new one is closed.
type connections struct {
	server *Server
	atMost int

	mu      sync.Mutex
	all     map[net.Conn]*list.Element // with its place in waiting, or nil while it is served
	waiting list.List                  // of net.Conn, longest first
}

func (cs *connections) onState(conn net.Conn, state http.ConnState) {
	cs.mu.Lock()
	cs.move(conn, state)
	var surplus net.Conn
	if state == http.StateNew && len(cs.all) > cs.limit() {
		surplus, _ = cs.waiting.Front().Value.(net.Conn)
		cs.move(surplus, http.StateClosed)
	}
	cs.mu.Unlock()

	if surplus != nil {
		cs.server.refused("maxConnections")
		_ = surplus.SetDeadline(time.Now()) // closing a TLS connection writes
		_ = surplus.Close()
	}
}

func (cs *connections) move(conn net.Conn, state http.ConnState) {
	place, known := cs.all[conn]
	if !known && state != http.StateNew {
		return // it has made room for another
	}
	if place != nil {
		cs.waiting.Remove(place)
	}
	switch state {
	case http.StateNew, http.StateIdle:
		cs.all[conn] = cs.waiting.PushBack(conn)
	case http.StateActive:
		cs.all[conn] = nil
	default:
		delete(cs.all, conn)
	}
}

// limit leaves a quarter of the process's file descriptors for servers and files.
func (cs *connections) limit() int {
	return min(cs.atMost, cs.server.limits.Load().MaxConnections, maxOpenFiles()/4*3)
}
