package main

import (
	"encoding/json"
	"net/http"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

type serverHealth struct {
	State    commands.State `json:"state"`
	Restarts int            `json:"restarts"`
	Cause    string         `json:"cause,omitempty"` // the runtime has masked its secrets
}

// health answers 503 while the daemon is stopping, or a server has failed or
// needs a login. One that is on its way up is healthy, since calls wait for it.
func health(rt *supervisor.Runtime, stopping <-chan struct{}) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		code := http.StatusOK
		select {
		case <-stopping:
			code = http.StatusServiceUnavailable
		default:
		}
		servers := map[string]serverHealth{}
		for _, s := range rt.Statuses() {
			h := serverHealth{State: s.State, Restarts: s.Restarts}
			if s.Cause != nil {
				h.Cause = s.Cause.Error()
			}
			if s.State == commands.Failed || s.State == commands.NeedsAuth {
				code = http.StatusServiceUnavailable
			}
			servers[s.Server] = h
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(servers)
	})
	return mux
}
