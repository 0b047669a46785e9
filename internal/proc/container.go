package proc

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

const (
	// containerLabel finds the container again. A name or an id file could clash with the entry's own.
	containerLabel = "mcpvisor.tree"
	// containerGrace is the seconds from the engine's SIGTERM to its SIGKILL. It
	// is short because the container has had its stop time through the client.
	containerGrace = "1"
	// engineWait bounds the commands that stop a container.
	engineWait = 10 * time.Second
)

// engineSwitches are the engines' global options that take no value.
var engineSwitches = setOf(`-D --debug --tls --tlsverify -r --remote --syslog --noout --transient-store`)

// container is what a "docker run" or "podman run" makes. An engine owns it, so
// it outlives its client. A nil container stands for any other command.
type container struct {
	engine  command // with only the global options, which choose the engine
	filter  string
	release func() // takes it off the watcher's list
}

// labelContainer adds a label to cmd if that runs a container, and has the watcher guard it.
// The caller owes it a stop or a forget.
func labelContainer(cmd *command) *container {
	if !cmd.runsContainer() {
		return nil
	}
	globals, run := findRun(cmd.path, cmd.args)
	label := containerLabel + "=" + newMark().String()
	c := &container{engine: *cmd, filter: "label=" + label}
	c.engine.args = cmd.args[:globals]
	cmd.args = slices.Concat(cmd.args[:run+1], []string{"--label", label}, cmd.args[run+1:])
	if account, err := accountOf(*cmd); account != nil || err != nil {
		// The watcher cannot take on another user or root folder, and must not run the command with more rights.
		c.release = func() {}
		return c
	}
	c.engine.sys = nil // descriptors in it may be closed by the time of the stop
	c.release = guardCommand(c.stopScript())
	return c
}

// runsContainer is false in a sandbox: stopping the container would run the entry's command outside it.
func (cmd *command) runsContainer() bool {
	_, run := findRun(cmd.path, cmd.args)
	return run >= 0 && cmd.box == nil
}

// findRun returns how many arguments are global options, and the index of "run", or -1.
func findRun(path string, args []string) (globals, run int) {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".exe")
	if name != "docker" && name != "podman" && name != "podman-remote" {
		return 0, -1
	}
	for globals < len(args) && strings.HasPrefix(args[globals], "-") {
		option := args[globals]
		valueAttached := strings.Contains(option, "=") || len(option) > 2 && option[1] != '-'
		if !valueAttached && !engineSwitches[option] {
			globals++
		}
		globals++
	}
	run = globals
	if run < len(args) && args[run] == "container" {
		run++
	}
	if run >= len(args) || args[run] != "run" {
		return 0, -1
	}
	return globals, run
}

func (c *container) forget() {
	if c != nil {
		c.release()
	}
}

// stop comes after the client has ended. Nothing is removed: that is for the entry's --rm.
func (c *container) stop() error {
	if c == nil {
		return nil
	}
	defer c.forget()
	ctx, cancel := context.WithTimeout(context.Background(), engineWait)
	defer cancel()
	ids, err := c.list(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	if _, err = c.ask(ctx, append([]string{"stop", "-t", containerGrace}, ids...)...); err != nil {
		// It may have ended by itself meanwhile, and been removed.
		if left, listErr := c.list(ctx); listErr == nil && len(left) == 0 {
			return nil
		}
	}
	return err
}

func (c *container) list(ctx context.Context) (ids []string, err error) {
	out, err := c.ask(ctx, "ps", "-q", "--filter", c.filter)
	return strings.Fields(out), err
}

// ask leaves the engine's own words out of its error, since they may repeat a secret.
func (c *container) ask(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.engine.path, slices.Concat(c.engine.args, args)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = c.engine.dir, c.engine.env, time.Second
	cmd.SysProcAttr = c.engine.sys
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s, for the container with %s: %w", filepath.Base(c.engine.path), args[0], c.filter, err)
	}
	return string(out), nil
}

var shellVariable = lazy.Regexp(`^[A-Za-z_]\w*=`)

// stopScript does what stop does, in one line for the watcher's shell. It
// exports the variables, which as arguments of env would show in a process listing.
func (c *container) stopScript() string {
	var script strings.Builder
	if c.engine.dir != "" {
		fmt.Fprintf(&script, "cd %s; ", shellWords(c.engine.dir))
	}
	engine := shellWords(append([]string{c.engine.path}, c.engine.args...)...)
	fmt.Fprintf(&script, "set -- %s; ", engine)
	exports := slices.DeleteFunc(slices.Clone(c.engine.env), func(v string) bool { return !shellVariable().MatchString(v) })
	// With "command", a name that is read-only in this shell does not end it.
	fmt.Fprintf(&script, "command export %s; ", shellWords(exports...))
	fmt.Fprintf(&script, `unset IFS; ids=$("$@" ps -q --filter %s) && [ -n "$ids" ] && "$@" stop -t %s $ids`, c.filter, containerGrace)
	return script.String()
}

// shellWords quotes each word. The watcher has a line break in $newline.
func shellWords(words ...string) string {
	escape := strings.NewReplacer(`'`, `'\''`, "\n", `'"$newline"'`)
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + escape.Replace(word) + "'"
	}
	return strings.Join(quoted, " ")
}
