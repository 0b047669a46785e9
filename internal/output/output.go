// Package output marks the log entries that pass on what a server itself has
// written. A reader of the log tells them apart by this field, so their messages can be reworded.
package output

import "go.uber.org/zap"

// Key is the name of the field.
const Key = "output"

// The values of the field.
const (
	Stderr = "stderr"
	// Noise is what a server wrote to standard output that is no message.
	Noise = "noise"
	// Message is a log message of the protocol's.
	Message = "log"
)

// Field returns the mark for one kind of output.
func Field(kind string) zap.Field { return zap.String(Key, kind) }
