package control

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "socket") // t.TempDir is too long for some systems
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "test.sock")
}

func connectedPair(t *testing.T) (command, daemon *socket) {
	path := socketPath(t)
	listener, err := listenPath(path)
	check(t, err)
	defer listener.Close()
	command, err = dialPath(path)
	check(t, err)
	daemon, err = accept(listener)
	check(t, err)
	t.Cleanup(func() { _, _ = command.Close(), daemon.Close() })
	return command, daemon
}

func TestAnEndThatHasFinishedWritingStillReads(t *testing.T) {
	command, daemon := connectedPair(t)
	sent := bytes.Repeat([]byte("0123456789"), 100_000)
	go func() {
		_, _ = command.Write(nil) // this is not the end
		_, _ = command.Write(sent)
		_ = command.CloseWrite()
	}()
	if got, err := io.ReadAll(daemon); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the daemon read %d of %d bytes: %v", len(got), len(sent), err)
	}
	_, err := daemon.Write([]byte("last"))
	check(t, errors.Join(err, daemon.Close()))
	if got, err := io.ReadAll(command); err != nil || string(got) != "last" {
		t.Errorf("the command read %q: %v", got, err)
	}
}

func TestAClosedListenerStopsAcceptingAndRefuses(t *testing.T) {
	path := socketPath(t)
	listener, err := listenPath(path)
	check(t, err)
	ended := make(chan error)
	go func() {
		_, err := accept(listener)
		ended <- err
	}()
	check(t, listener.Close())
	if err := <-ended; !errors.Is(err, net.ErrClosed) {
		t.Errorf("accept: %v", err)
	}
	if _, err := dialPath(path); !errors.Is(err, errRefused) {
		t.Errorf("dial: %v", err)
	}
}
