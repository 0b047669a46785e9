package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// CheckExtension says why an extension cannot be declared, or else returns a
// compact copy of its settings. Absent or null settings become {}.
func CheckExtension(id string, settings json.RawMessage) (json.RawMessage, error) {
	prefix, name, _ := strings.Cut(id, "/")
	if prefix == "" || name == "" {
		return nil, fmt.Errorf("the extension %q needs a prefix and a name, as in com.example/name", id)
	}
	if jsonx.IsNull(settings) {
		return json.RawMessage("{}"), nil
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, settings)
	if err != nil || !jsonx.IsObject(settings) {
		return nil, fmt.Errorf("the settings of the extension %q must be one JSON object", id)
	}
	return compact.Bytes(), nil
}
