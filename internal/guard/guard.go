// Package guard runs a host's callbacks so that they cannot harm the caller.
package guard

import (
	"context"
	"fmt"
	"runtime/debug"

	"go.uber.org/zap"
)

// Run calls f, and logs and returns a panic in it as an error.
func Run(log *zap.Logger, what string, f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s panicked: %v", what, r)
			log.Error("contained a panic", zap.Error(err), zap.ByteString("stack", debug.Stack()))
		}
	}()
	f()
	return nil
}

// Call is Run for a function that may also block: it returns when ctx ends,
// whether or not f has.
func Call[T any](ctx context.Context, log *zap.Logger, what string, f func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		if err := Run(log, what, func() { o.value, o.err = f() }); err != nil {
			o.err = err
		}
		done <- o
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}
