package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/params"
)

const maxStdin = 64 << 20

// arguments returns the object that words spell, or that standard input holds.
// Without "-", it reads that only for something that takes arguments, so that a
// shell loop keeps its own input. help is the next step after a mistake.
func (a *app) arguments(ctx context.Context, schema json.RawMessage, words []string, help string) (json.RawMessage, error) {
	explicit := slices.Equal(words, []string{"-"})
	piped := len(words) == 0 && !term.IsTerminal(int(os.Stdin.Fd())) && !params.TakesNothing(schema)
	var args json.RawMessage
	var err error
	if explicit || piped {
		args, err = a.stdinArguments(ctx, explicit)
	} else {
		args, err = params.Parse(schema, words)
	}
	if key, ok := errors.AsType[*params.UnknownKeyError](err); ok {
		return nil, unknown("argument", key.Key, key.Known, help)
	}
	if err != nil {
		return nil, misuse(err, help)
	}
	return args, nil
}

// stdinArguments reads an object. Unless the person asked for that with "-", no input means no arguments.
func (a *app) stdinArguments(ctx context.Context, explicit bool) (json.RawMessage, error) {
	data, err := a.readStdin(ctx, !explicit)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	if !explicit && len(bytes.TrimSpace(data)) == 0 {
		return json.RawMessage("{}"), nil
	}
	args, err := params.Object(data)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return args, nil
}

func (a *app) readStdin(ctx context.Context, explain bool) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() { // a read cannot be interrupted, and ends with the process
		var err error
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(os.Stdin, unicode.BOMOverride(transform.Nop)), maxStdin+1))
		done <- err
	}()
	slow := time.After(2 * time.Second)
	for {
		select {
		case err := <-done:
			if len(data) > maxStdin {
				err = fmt.Errorf("it is over the limit of %d MiB", maxStdin>>20)
			}
			return data, err
		case <-slow:
			if explain {
				a.note("Waiting for arguments on standard input. To give none, pass '{}'.")
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
