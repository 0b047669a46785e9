package client_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestVersionIsAgreedOn(t *testing.T) {
	for name, c := range map[string]struct {
		script testserver.Script
		pinned string
		want   string
	}{
		"modern":                       {testserver.Script{}, "", "2026-07-28"},
		"legacy":                       {testserver.Script{Legacy: true}, "", "2025-11-25"},
		"pinned to legacy":             {testserver.Script{}, "2025-11-25", "2025-11-25"},
		"answers with its own":         {testserver.Script{Legacy: true, Version: "2025-03-26"}, "", "2025-03-26"},
		"refuses ours and names its":   {testserver.Script{Legacy: true, Version: "2025-06-18", RefusesOthers: true}, "", "2025-06-18"},
		"answers with the first draft": {testserver.Script{Legacy: true, Version: "2024-10-07"}, "", "2024-10-07"},
		"names no version":             {testserver.Script{Legacy: true, Modes: []testserver.Mode{testserver.SloppyGreeting}}, "", "2024-11-05"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, entry := range []config.Server{testserver.Entry("s", c.script), httpEntry(t, &testserver.HTTP{Script: c.script})} {
				entry.Protocol = c.pinned
				p := connect(t, entry, client.Options{})
				if got := p.InitializeResult().ProtocolVersion; got != c.want || p.mustCall("echo", `{"text":"hi"}`) != "hi" {
					t.Errorf("over %s the version is %s, want %s", p.Transport(), got, c.want)
				}
			}
		})
	}
}

func TestUnknownVersionIsRefusedByName(t *testing.T) {
	entry := testserver.Entry("s", testserver.Script{Legacy: true, Version: "2099-01-01"})
	if _, err := client.Connect(t.Context(), entry, client.Options{}); err == nil || !strings.Contains(err.Error(), "2099-01-01") {
		t.Errorf("Connect gave %v", err)
	}
}

func TestARefusalThatListsAModernVersionIsNoReasonToFallBack(t *testing.T) {
	server := &testserver.HTTP{}
	var refused atomic.Bool
	entry := httpEntry(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused.Swap(true) {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32022,"message":"no","data":{"supported":["2026-07-28"]}}}`)
	}))
	if got := connect(t, entry, client.Options{}).InitializeResult().ProtocolVersion; got != "2026-07-28" {
		t.Errorf("the version is %s", got)
	}
}
