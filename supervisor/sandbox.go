package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
	"github.com/mcpvisor/mcpvisor/transport"
)

// OnExec lets f change the command of a server's process before each start, for
// what only the host knows, such as a user or a cgroup. [commands.OwnerOf] tells
// whose process it is, and each user gets their own unless the entry is shared.
//
// f may set Path, Args, Dir, Env, ExtraFiles and, on Unix, SysProcAttr. The
// entry's sandbox and limits apply afterwards. If f returns an error, or sets what
// would keep the runtime from talking to the server or ending its tree, the attempt fails and says why.
func (b *Builder) OnExec(f func(ctx context.Context, server string, cmd *exec.Cmd) error) *Builder {
	b.onExec = f
	return b
}

// processOptions returns what the start of a child needs to know of the runtime.
func (at *attempt) processOptions(ctx context.Context) transport.ProcessOptions {
	c, rt := at.actor.credentials, at.actor.rt
	var opts transport.ProcessOptions
	if at.server.Sandbox != nil {
		opts.User = fmt.Sprintf("%q %q", rt.namespace, c.user)
		if rt.cacheDir != "" {
			opts.Private = append(opts.Private, rt.cacheDir)
		}
		if store, ok := rt.tokens.(*oauth.FileStore); ok {
			opts.Private = append(opts.Private, store.Dir())
		}
	}
	if rt.onExec != nil {
		name := at.server.Name
		opts.OnExec = func(cmd *exec.Cmd) error {
			_, err := guard.Call(ctx, c.log, "OnExec", func() (any, error) { return nil, rt.onExec(c.forHook(ctx), name, cmd) })
			return err
		}
	}
	return opts
}

// ownFolders returns the folders of an entry that are named after its user, and so may not exist yet.
func ownFolders(written, resolved config.Server) (folders []string) {
	if resolved.Command == "" {
		return nil
	}
	if written.Cwd != resolved.Cwd {
		folders = append(folders, resolved.Cwd)
	}
	if written.Sandbox == nil || resolved.Sandbox == nil {
		return folders
	}
	for _, path := range resolved.Sandbox.Write {
		if filepath.IsAbs(path) && !slices.Contains(written.Sandbox.Write, path) {
			folders = append(folders, path)
		}
	}
	return folders
}

func makeOwnFolders(folders []string) error {
	for _, folder := range folders {
		if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("making the user's folder: %w", err)
		}
	}
	return nil
}

// withSandboxHint adds what to allow to the error of a confined server that has exited or never came up.
func withSandboxHint(err error, box *config.Sandbox, stderr *stderrTail) error {
	if box == nil {
		return err
	}
	exit, exited := errors.AsType[*transport.ExitError](err)
	if exited && exit.Code > 0 || errors.Is(err, errStartTimeout) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; %s", err, sandbox.Hint(append(stderr.lines(), err.Error()), box.Network))
	}
	return err
}
