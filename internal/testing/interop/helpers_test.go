//go:build interop && unix

package interop_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience only ends a test that hangs, and is no claim about speed.
const patience = time.Minute

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder returns a new folder under its real path, as the filesystem server names it.
func folder(t *testing.T, name string) string {
	dir := filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), name)
	check(t, os.Mkdir(dir, 0o700))
	return dir
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want %q in it", got, part)
		}
	}
}

func wantOne[T any](t *testing.T, list []T, match func(T) bool) {
	t.Helper()
	if !slices.ContainsFunc(list, match) {
		t.Errorf("no match in %+v", list)
	}
}

// receive returns the first value from ch that matches.
func receive[T any](t *testing.T, ch <-chan T, match func(T) bool) T {
	t.Helper()
	timeout := time.After(patience)
	for {
		select {
		case value, open := <-ch:
			if !open {
				t.Fatalf("the channel of %T closed with no match", value)
			} else if match(value) {
				return value
			}
		case <-timeout:
			t.Fatalf("no match on the %T", ch)
		}
	}
}

// eventually polls for what a server does in its own time and does not announce.
func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("the condition never held")
		}
	}
}
