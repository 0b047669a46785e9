package transport

import "github.com/mcpvisor/mcpvisor/internal/wire"

// Modern is the first protocol version without a handshake or sessions.
const Modern = wire.Modern
