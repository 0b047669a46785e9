package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcpvisor/mcpvisor/internal/folders"
)

// ErrRefused means that the rules cannot be enforced as they stand.
var ErrRefused = errors.New("the sandbox cannot be set up")

// refuse keeps only the text of a cause, whose errno could be taken for that of the exec.
func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Errorf(format, args...).Error())
}

// Rules say what a child may reach beyond the system's files and its own.
// Relative paths start at its working folder.
type Rules struct {
	Read, Write []string
	Network     bool
	// DenyRead and DenyWrite must lie apart from all that the child may read or write.
	DenyRead, DenyWrite []string
	// Private are more folders that hold the host's tokens or listings. The usual ones are known.
	Private []string
	// Owner names the package cache. Children share one only if they have the same owner and working folder.
	Owner string
}

// Program is the child as it will be executed.
type Program struct {
	Path string // absolute
	Args []string
	Dir  string // empty for the host's
	// Lookup reads the child's environment.
	Lookup func(name string) (string, bool)
	// Account is nil if the child runs as the host does.
	Account *Account
}

// Account is a user and group of the operating system.
type Account struct{ UID, GID int }

// Box is the sandbox of one child.
type Box struct {
	abi         int // the version of Landlock to use
	network     bool
	grants      []grant
	temp, cache string
}

// A grant opens a file, or a folder with all that is in it. Its path has no links.
type grant struct {
	path  string
	write bool
}

// Available returns why this system has no sandbox, or nil.
func Available() error {
	_, err := landlockABI()
	return err
}

// Check returns why New would refuse the rules for any program in dir, or nil. It makes no folder.
func Check(rules Rules, dir string) error {
	abi, err := landlockABI()
	if err != nil {
		return err
	}
	b, dir := &Box{abi: abi}, realPath(dir)
	grants, _, err := b.namedGrants(rules, dir, findPlaces(os.LookupEnv, rules.Private), nil)
	if err != nil {
		return err
	}
	return checkDenials(append(grants, systemGrants()...), rules, dir)
}

// New makes the child's own folders, and settles what else it may reach.
func New(rules Rules, program Program) (*Box, error) {
	abi, err := landlockABI()
	if err != nil {
		return nil, err
	}
	return newBox(rules, program, abi)
}

func newBox(rules Rules, program Program, abi int) (*Box, error) {
	dir, err := filepath.Abs(program.Dir)
	if err != nil {
		return nil, err
	}
	program.Dir = realPath(dir)
	b := &Box{abi: abi, network: rules.Network}
	if err := b.makeFolders(rules.Owner, program); err != nil {
		b.Close()
		return nil, fmt.Errorf("making the sandbox's folders: %w", err)
	}
	b.grants, err = b.plan(rules, program)
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Box) makeFolders(owner string, program Program) (err error) {
	b.temp, err = os.MkdirTemp(realPath(os.TempDir()), "mcpvisor-")
	if err != nil {
		return err
	}
	// The cache lasts only for this start unless the child can use the host's cache folder.
	b.cache = filepath.Join(b.temp, ".cache")
	if account := program.Account; account != nil {
		return errors.Join(os.Mkdir(b.cache, 0o700), os.Chown(b.cache, account.UID, account.GID), os.Chown(b.temp, account.UID, account.GID))
	}
	if base, err := os.UserCacheDir(); err == nil {
		sum := sha256.Sum256([]byte(owner + "\x00" + program.Dir))
		lasting := filepath.Join(base, folders.Own, "sandbox", fmt.Sprintf("%x", sum[:16]))
		if os.MkdirAll(lasting, 0o700) == nil {
			b.cache = realPath(lasting)
		}
	}
	return os.MkdirAll(b.cache, 0o700)
}

// TempDir returns the folder that Close removes.
func (b *Box) TempDir() string { return b.temp }

// Env returns the variables that lead programs to the child's own folders.
func (b *Box) Env() map[string]string {
	env := map[string]string{"TMPDIR": b.temp, "TMP": b.temp, "TEMP": b.temp, "XDG_CACHE_HOME": b.cache}
	for name, folder := range map[string]string{
		"npm_config_cache": "npm", "NPM_CONFIG_CACHE": "npm", "YARN_CACHE_FOLDER": "yarn", "COREPACK_HOME": "corepack",
		"BUN_INSTALL_CACHE_DIR": "bun", "DENO_DIR": "deno", "PIP_CACHE_DIR": "pip", "PIPX_HOME": "pipx",
		"UV_CACHE_DIR": "uv", "UV_TOOL_DIR": "uv-tools", "UV_PYTHON_INSTALL_DIR": "uv-python",
		"GOCACHE": "go-build", "GOMODCACHE": "go-mod",
	} {
		env[name] = filepath.Join(b.cache, folder)
	}
	return env
}

// Close removes the temporary folder. A nil box has none.
func (b *Box) Close() {
	if b == nil || b.temp == "" || os.RemoveAll(b.temp) == nil {
		return
	}
	// The child has left folders that even their owner may not empty.
	root, err := os.OpenRoot(b.temp)
	if err != nil {
		return
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(b.temp)
}
