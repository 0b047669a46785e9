package client

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var errMetaNoObject = errors.New("_meta must be one JSON object")

// protocolMetaKeys are the members of _meta that only the session writes.
var protocolMetaKeys = []string{
	wire.MetaProgressToken, wire.MetaVersion, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel, wire.MetaSubscriptionID,
}

// mergeMeta returns the members of some _meta objects, without braces and
// without the protocol's own. Of a repeated key, the last value counts.
func mergeMeta(objects ...json.RawMessage) ([]byte, error) {
	merged := map[string]json.RawMessage{}
	for _, object := range objects {
		if jsonx.IsNull(object) {
			continue
		}
		// Decoding into a map adds to it.
		if err := json.Unmarshal(object, &merged); err != nil || merged == nil {
			return nil, errMetaNoObject
		}
	}
	for key := range merged {
		if slices.Contains(protocolMetaKeys, key) {
			delete(merged, key)
		}
	}
	return members(merged), nil
}
