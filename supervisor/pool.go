package supervisor

import "github.com/mcpvisor/mcpvisor/transport"

func newPool() *transport.Pool { return new(transport.Pool) }
