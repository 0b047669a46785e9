package serve

import (
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// maxSoftwareName is the length at which a client's name and version are cut, for audit records and traces.
const maxSoftwareName = 128

// Software is what a client says that it is. Either part may be empty, and a long one is cut.
type Software struct{ Name, Version string }

// readSoftware reads a clientInfo, which may be absent. One with icons can be
// large, so a session's is read once and not for each request.
func readSoftware(clientInfo json.RawMessage) Software {
	var name, version string
	var in objectReader
	in.members(clientInfo, func(key, value []byte) {
		switch string(key) {
		case "name":
			name, _ = jsonx.String(value)
		case "version":
			version, _ = jsonx.String(value)
		}
	})
	return Software{Name: text.Cut(name, maxSoftwareName), Version: text.Cut(version, maxSoftwareName)}
}
