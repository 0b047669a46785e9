package proc

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// ErrRefused means that the child cannot be started within the bounds that were asked for.
var ErrRefused = errors.New("not started")

// bound applies the hook, the limit on open files and the sandbox. The caller must close cmd.box.
func (cmd *command) bound(spec Spec) error {
	if spec.OpenFiles > 0 && runtime.GOOS == "windows" {
		return fmt.Errorf("%w: Windows has no limit on open files", ErrRefused)
	}
	cmd.openFiles = spec.OpenFiles
	if spec.Hook != nil {
		if err := cmd.runHook(spec.Hook); err != nil {
			return err
		}
	}
	if spec.Sandbox == nil {
		return nil
	}
	return cmd.confine(spec)
}

// runHook takes what the hook changes. Nothing that it sets is ignored: what cannot be applied is an error.
func (cmd *command) runHook(hook func(*exec.Cmd) error) error {
	c := &exec.Cmd{
		Path: cmd.path, Args: append([]string{cmd.path}, cmd.args...), Dir: cmd.dir, Env: slices.Clone(cmd.env),
		SysProcAttr: &syscall.SysProcAttr{},
	}
	if err := hook(c); err != nil {
		return err
	}
	if err := checkHooked(c, cmd.path); err != nil {
		return fmt.Errorf("%w: the host's hook has set %w", ErrRefused, err)
	}

	// Later values win, as in package exec. No variable comes back from the host's own environment.
	env := variables{}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		env.set(name, value)
	}
	changed, err := resolve(Spec{Command: c.Path, Args: c.Args[1:], Dir: c.Dir}, env)
	if err != nil {
		return err
	}
	cmd.path, cmd.args, cmd.dir, cmd.env = changed.path, changed.args, changed.dir, changed.env
	cmd.sys, cmd.extraFiles = c.SysProcAttr, c.ExtraFiles
	return nil
}

func checkHooked(c *exec.Cmd, path string) error {
	switch {
	case c.Process != nil:
		_ = c.Process.Kill()
		_, _ = c.Process.Wait()
		return errors.New("the command running, which only the runtime may")
	case c.Stdin != nil, c.Stdout != nil, c.Stderr != nil:
		return errors.New("a standard stream, but the runtime owns all three")
	case c.Cancel != nil, c.WaitDelay != 0:
		return errors.New("how the command is cancelled, but the runtime stops its servers")
	case c.Err != nil:
		return fmt.Errorf("an error: %w", c.Err)
	case len(c.Args) == 0 || c.Args[0] != c.Path && c.Args[0] != path:
		return errors.New("an Args[0] that is not Path")
	case slices.ContainsFunc(c.Args, hasNUL), slices.ContainsFunc(c.Env, hasNUL):
		return errors.New("a NUL byte in an argument or variable")
	case len(c.ExtraFiles) > 0 && runtime.GOOS == "windows":
		return errors.New("extra files, which Windows cannot pass on")
	case c.SysProcAttr != nil:
		return checkAttributes(c.SysProcAttr)
	}
	return nil
}

func (cmd *command) confine(spec Spec) error {
	account, err := accountOf(*cmd)
	if err != nil {
		return err
	}
	program := sandbox.Program{Path: cmd.path, Args: cmd.args, Dir: cmd.dir, Lookup: LookupIn(cmd.env), Account: account}
	if cmd.box, err = sandbox.New(*spec.Sandbox, program); err != nil {
		return err
	}

	// The entry's own variables win over the sandbox's, and those over inherited ones.
	own := cmd.box.Env()
	for name := range spec.Env {
		maps.DeleteFunc(own, func(ours, _ string) bool { return strings.EqualFold(ours, name) })
	}
	cmd.env = slices.DeleteFunc(cmd.env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return own[name] != ""
	})
	for _, name := range slices.Sorted(maps.Keys(own)) {
		cmd.env = append(cmd.env, name+"="+own[name])
	}
	return nil
}

// guardBox has the watcher remove a sandbox's temporary folder if the host dies. The box may be nil.
func guardBox(box *sandbox.Box) (release func()) {
	if box == nil {
		return func() {}
	}
	// BusyBox's rm refuses the option, and that is wanted: it walks by path, so
	// a process that has outlived the tree could lead it out through a link.
	return guardCommand(shellWords("rm", "-rf", "--one-file-system", "--", box.TempDir()))
}
