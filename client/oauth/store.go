package oauth

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/robustio"

	"github.com/mcpvisor/mcpvisor/internal/atomicfile"
)

// Key names a record: one user's tokens for one entry, or a client that was
// registered for all users of the namespace.
type Key struct {
	// Namespace is the host's name for a set of logins, such as a tenant's.
	Namespace string
	// Server is a digest of the entry's name, URL and configured client ID, and
	// of the user unless that is the runtime's own. For a client it is a digest
	// of the issuer and of what was registered.
	Server string
}

// Store keeps records, which are small, versioned and secret JSON documents.
// It must be safe for concurrent use.
type Store interface {
	// Load returns the record, or nil if there is none.
	Load(ctx context.Context, key Key) ([]byte, error)
	// Update calls change once with the present record, and keeps what it
	// returns; nil stands for no record. Meanwhile no other Update of that key
	// may run, in any process. A refresh or a registration runs inside change, so
	// it can take seconds, and what it returns must be kept even if ctx has ended.
	Update(ctx context.Context, key Key, change func(old []byte) []byte) error
}

// FileStore is a [Store] in a folder. Each record is a file that only its
// owner can read, replaced atomically under a lock that holds across processes.
type FileStore struct{ dir string }

// NewFileStore returns the store in dir, which is made when first needed.
func NewFileStore(dir string) *FileStore { return &FileStore{dir} }

// Dir returns the store's folder.
func (s *FileStore) Dir() string { return s.dir }

// Load implements [Store].
func (s *FileStore) Load(_ context.Context, key Key) ([]byte, error) {
	data, err := robustio.ReadFile(s.path(key) + ".json") // Windows refuses while the file is being replaced
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Update implements [Store].
func (s *FileStore) Update(ctx context.Context, key Key, change func(old []byte) []byte) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// The lock has a file of its own that is never removed: a lock on a file
	// that was since replaced would exclude nobody.
	lock := flock.New(s.path(key)+".lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	defer lock.Close()

	old, err := s.Load(ctx, key)
	if err != nil {
		return err
	}
	switch data := change(old); {
	case data == nil && old != nil:
		return os.Remove(s.path(key) + ".json")
	case bytes.Equal(data, old):
		return nil
	default:
		return atomicfile.Write(s.path(key)+".json", data)
	}
}

func (s *FileStore) path(key Key) string {
	return filepath.Join(s.dir, digest(key.Namespace, key.Server))
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
