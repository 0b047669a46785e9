package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/internal/proc"
)

const (
	// Command is the hidden subcommand that runs the daemon.
	Command = "daemon"
	// LogFile is the daemon's standard error, beside its socket.
	LogFile = "daemon.log"

	startWait = predecessorWait + 5*time.Second
	exitWait  = 2 * time.Second
	lookEvery = 2 * time.Millisecond
	// maxTries bounds how often a request meets a daemon that is just stopping.
	maxTries = 5
)

// Reach makes an exchange with the daemon, which it starts if need be. The caller must close the connection, unless there is an error.
func Reach(ctx context.Context, req control.Request) (conn *control.Conn, reply control.Reply, err error) {
	for range maxTries {
		conn, err = control.Dial(control.DaemonSocket)
		if errors.Is(err, control.ErrAbsent) {
			conn, err = start(ctx)
		}
		if err != nil {
			return nil, reply, err
		}
		reply, err = conn.Exchange(ctx, req, nil)
		if err == nil {
			return conn, reply, nil
		}
		_ = conn.Close()
		if !errors.Is(err, control.ErrAbsent) && !errors.Is(err, control.ErrGone) {
			break
		}
	}
	return nil, reply, err
}

// Down stops a config, or with nil the daemon. It returns when their processes are gone.
func Down(ctx context.Context, config []string) error {
	conn, err := control.Dial(control.DaemonSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Exchange(ctx, control.Request{Op: control.Down, Config: config}, nil); err != nil {
		return err
	}
	// A daemon that has stopped its last config hangs up by exiting.
	_ = conn.SetReadDeadline(time.Now().Add(exitWait))
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// start starts a daemon and connects to it. Of all who try at once, one does, and the others find that one.
func start(ctx context.Context) (*control.Conn, error) {
	dir, err := control.MakeDir()
	if err != nil {
		return nil, err
	}
	lockPath, err := control.StartLock()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	lock := flock.New(lockPath)
	if locked, err := lock.TryLockContext(ctx, lookEvery); !locked {
		return nil, fmt.Errorf("waiting for another command to start the daemon: %w", err)
	}
	defer lock.Close()
	if conn, err := control.Dial(control.DaemonSocket); !errors.Is(err, control.ErrAbsent) {
		return conn, err
	}

	logPath := filepath.Join(dir, LogFile)
	exited, err := launch(logPath)
	if err != nil {
		return nil, fmt.Errorf("starting the daemon: %w", err)
	}
	for {
		select {
		case <-exited:
			said, _ := os.ReadFile(logPath)
			return nil, fmt.Errorf("the daemon did not start: %s", bytes.TrimPrefix(bytes.TrimSpace(said), []byte("mcpvisor: ")))
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the daemon, whose log is %s: %w", logPath, ctx.Err())
		case <-time.After(lookEvery):
		}
		if conn, err := control.Dial(control.DaemonSocket); !errors.Is(err, control.ErrAbsent) {
			return conn, err
		}
	}
}

// launch runs this program again, as a daemon that outlives its terminal and holds no folder open.
func launch(logPath string) (exited <-chan struct{}, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	_ = os.Rename(logPath, logPath+".1") // it may say why the last one ended
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, Command)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = filepath.Dir(logPath), log, detached()
	// This command may be a host's server. Other editors share the daemon, so it must not end with that.
	if err := proc.StartApart(cmd); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its log says how it ended
		close(done)
	}()
	return done, nil
}
