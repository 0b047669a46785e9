package gateway

import (
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const (
	maxDeclarations     = 1024
	maxDeclarationBytes = 2048
)

// declaration is what a client says that it can do. It never changes.
type declaration struct {
	forms, urls, sampling bool
	// passed holds the capabilities that servers are told of. The others, such as
	// tasks, would need methods that the gateway does not pass on.
	passed json.RawMessage
	// brief is the least _meta that go-sdk takes for a modern client's.
	brief json.RawMessage
}

func declare(capabilities json.RawMessage) *declaration {
	var kept struct {
		Elicitation json.RawMessage `json:"elicitation,omitempty"`
		Sampling    json.RawMessage `json:"sampling,omitempty"`
		Roots       json.RawMessage `json:"roots,omitempty"`
	}
	_ = jsonx.Unmarshal(capabilities, &kept) // a client that declares nothing can do nothing
	d := &declaration{sampling: jsonx.IsObject(kept.Sampling), passed: encode(&kept)}
	var modes mcp.ElicitationCapabilities
	if jsonx.IsObject(kept.Elicitation) && jsonx.Unmarshal(kept.Elicitation, &modes) == nil {
		d.forms, d.urls = modes.Form != nil || modes.URL == nil, modes.URL != nil
	}
	return d
}

func (d *declaration) canAnswer(method string, params json.RawMessage) bool {
	if method != methodElicit {
		return d.sampling
	}
	var q question
	if jsonx.Unmarshal(params, &q) == nil && q.Mode == "url" {
		return d.urls
	}
	return d.forms
}

// declarations holds those that go-sdk has accepted. A modern client repeats its
// own in every request, where go-sdk would decode it several times over.
type declarations struct {
	mu    sync.RWMutex
	known map[string]*declaration
}

// appendKey relies on a zero byte being in no JSON.
func (m *meta) appendKey(b []byte) []byte {
	return append(append(append(append(append(b, m.Info...), 0), m.Capabilities...), 0), m.Version...)
}

func (ds *declarations) find(m *meta) *declaration {
	key := m.appendKey(make([]byte, 0, 256))
	ds.mu.RLock()
	defer ds.mu.RUnlock()
	return ds.known[string(key)]
}

func (ds *declarations) add(m *meta) *declaration {
	d, key := declare(m.Capabilities), m.appendKey(nil)
	d.brief = encode(map[string]any{mcp.MetaKeyProtocolVersion: m.Version, mcp.MetaKeyClientCapabilities: struct{}{}})
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.known == nil || len(ds.known) == maxDeclarations {
		ds.known = map[string]*declaration{}
	}
	if len(key) <= maxDeclarationBytes {
		ds.known[string(key)] = d
	}
	return d
}
