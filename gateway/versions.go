package gateway

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// askInItsVersion puts a server's request to r's legacy client.
func (r *request) askInItsVersion(ctx context.Context, method string, params json.RawMessage) (wire.Message, error) {
	return r.Ask(ctx, method, params)
}
