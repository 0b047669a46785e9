package control

import (
	"errors"

	"github.com/mcpvisor/mcpvisor/internal/errorkind"
)

var (
	// ErrAbsent says that nothing listens, or that what does has not got the config.
	ErrAbsent = errorkind.New("absent", "nothing runs for this config")
	// ErrVersion says that the other end is of another version.
	ErrVersion = errorkind.New("version", "another version")
	// ErrConfig says that the daemon could not read the config.
	ErrConfig = errorkind.New("config", "the config cannot be used")
	// ErrGone says that the other end hung up before its last reply.
	ErrGone = errors.New("the daemon has gone away")
)
