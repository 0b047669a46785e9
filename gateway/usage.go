package gateway

import "sync/atomic"

// usage says whether a server has had more than one caller. It outlasts
// restarts, as what a server knows of its callers may.
type usage struct {
	server, first string
	shared        atomic.Bool
}

// use must come before anything of x's is sent to the server.
func (s *Server) use(x *exchange, server string) {
	known, ok := s.usages.Load(server)
	if !ok {
		known, _ = s.usages.LoadOrStore(server, &usage{server: server, first: x.caller.id})
	}
	u, _ := known.(*usage)
	if u.first != x.caller.id && !u.shared.Load() {
		u.shared.Store(true)
	}
	x.using.Store(u)
}
