//go:build unix

// Package termtest runs a program on a pseudo-terminal, and reads its screen as a person would.
package termtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// patience is generous, since only a failing test waits it out.
const patience = 30 * time.Second

var keys = strings.NewReplacer("<enter>", "\r", "<tab>", "\t", "<esc>", "\x1b", "<ctrl+c>", "\x03", "<ctrl+s>", "\x13", "<ctrl+u>", "\x15",
	"<up>", "\x1b[A", "<down>", "\x1b[B", "<right>", "\x1b[C", "<left>", "\x1b[D")

// Terminal is a screen of 100 by 30 with a program on it.
type Terminal struct {
	cmd    *exec.Cmd
	pty    *os.File
	ended  chan struct{} // the program has exited, and all it wrote is read
	answer sync.WaitGroup

	mu      sync.Mutex
	screen  *vt.Emulator
	written bytes.Buffer
}

// Start runs cmd in a session of its own. Streams that cmd has not set are the terminal.
func Start(cmd *exec.Cmd) (*Terminal, error) {
	cmd.Env = append(cmd.Environ(), "TERM=xterm-256color", "GORACE=atexit_sleep_ms=0")
	file, err := pty.StartWithAttrs(cmd, &pty.Winsize{Cols: 100, Rows: 30}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2})
	if err != nil {
		return nil, err
	}
	t := &Terminal{cmd: cmd, pty: file, ended: make(chan struct{}), screen: vt.NewEmulator(100, 30)}
	// Answers to the program's queries are dropped, as by a terminal that knows none of them.
	t.answer.Go(func() { _, _ = io.Copy(io.Discard, t.screen) })
	go func() {
		defer close(t.ended)
		_, _ = io.Copy(t, file)
		_ = cmd.Wait()
	}()
	return t, nil
}

// Write draws on the screen.
func (t *Terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written.Write(p)
	return t.screen.Write(p)
}

// Screen returns the text that is showing, and every byte that was written.
func (t *Terminal) Screen() (showing, written string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.String(), t.written.String()
}

// Type presses keys: characters, and names such as <enter> and <ctrl+c>.
func (t *Terminal) Type(text string) error {
	_, err := t.pty.WriteString(keys.Replace(text))
	return err
}

// Await waits until the screen matches a regular expression or, if shown is false, does not.
func (t *Terminal) Await(pattern string, shown bool) error {
	re, err := regexp.Compile("(?m)" + pattern)
	if err != nil {
		return err
	}
	for end := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if screen, _ := t.Screen(); re.MatchString(screen) == shown {
			return nil
		} else if time.Now().After(end) {
			return fmt.Errorf("want a match for %q to be %v on this screen:\n%s", pattern, shown, screen)
		}
	}
}

// Signal signals the program alone.
func (t *Terminal) Signal(signal os.Signal) error { return t.cmd.Process.Signal(signal) }

// Wait returns the program's exit code.
func (t *Terminal) Wait() (int, error) {
	select {
	case <-t.ended:
		return t.cmd.ProcessState.ExitCode(), nil
	case <-time.After(patience):
		screen, _ := t.Screen()
		return 0, errors.New("the program is still running, on this screen:\n" + screen)
	}
}

// Close kills the program if it still runs.
func (t *Terminal) Close() {
	_ = t.cmd.Process.Kill()
	<-t.ended
	_ = t.pty.Close()
	_ = t.screen.InputPipe().(io.Closer).Close()
	t.answer.Wait()
}
