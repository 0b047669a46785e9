// Package seal makes texts that a user can keep and bring back to any replica,
// but cannot read, change or pass on to another user.
package seal

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
)

const (
	// prefix gives the format of a sealed text: AES-256-GCM, with the user as additional data.
	prefix     = "mcpvisor1."
	keyVersion = 1
	keySize    = 32
	storeWait  = 5 * time.Second
)

// ErrForeign says that a text was not sealed for this user by this gateway or a replica.
var ErrForeign = errors.New("the text was not sealed for this user")

var encoding = base64.RawURLEncoding.Strict()

// keyRecord is how the store keeps the key.
type keyRecord struct {
	Version int    `json:"version"`
	Key     []byte `json:"key"`
}

// Sealer seals and opens texts. It is safe for concurrent use.
type Sealer struct {
	store oauth.Store
	name  oauth.Key
	log   *zap.Logger
	// shared is nil until the store has given the key. own stands in while the store fails.
	shared atomic.Pointer[cipher.AEAD]
	own    cipher.AEAD
}

// New returns a sealer that shares its key through a store, which it leaves alone until first used.
func New(store oauth.Store, namespace string, log *zap.Logger) *Sealer {
	return &Sealer{store: store, name: oauth.Key{Namespace: namespace, Server: "gateway-seal"}, log: log, own: newCipher(newKey())}
}

// Seal returns data as printable ASCII. If the store fails, only this replica can open it.
func (s *Sealer) Seal(ctx context.Context, user string, data []byte) string {
	key, err := s.sharedKey(ctx)
	if err != nil {
		s.log.Warn("the key for tasks' ids cannot be stored, so this id works only in this process", zap.Error(err))
		key = s.own
	}
	return prefix + encoding.EncodeToString(key.Seal(nil, nil, data, []byte(user)))
}

// Open undoes Seal. An error other than [ErrForeign] is the store's.
func (s *Sealer) Open(ctx context.Context, user, text string) ([]byte, error) {
	encoded, isOurs := strings.CutPrefix(text, prefix)
	sealed, err := encoding.DecodeString(encoded)
	if !isOurs || err != nil || strings.ContainsAny(encoded, "\r\n") { // the decoder skips line ends
		return nil, ErrForeign
	}
	if data, err := s.own.Open(nil, nil, sealed, []byte(user)); err == nil {
		return data, nil
	}
	key, err := s.sharedKey(ctx)
	if err != nil {
		return nil, err
	}
	data, err := key.Open(nil, nil, sealed, []byte(user))
	if err != nil {
		return nil, ErrForeign
	}
	return data, nil
}

// sharedKey returns the store's key. The first replica to need one makes it.
func (s *Sealer) sharedKey(ctx context.Context) (cipher.AEAD, error) {
	if known := s.shared.Load(); known != nil {
		return *known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	var stored []byte
	err := s.store.Update(ctx, s.name, func(old []byte) []byte {
		stored = old
		if old == nil {
			stored, _ = json.Marshal(keyRecord{keyVersion, newKey()})
		}
		return stored
	})
	var record keyRecord
	if json.Unmarshal(stored, &record) != nil || record.Version != keyVersion || len(record.Key) != keySize {
		err = cmp.Or(err, errors.New("the stored key is damaged, or of a newer version"))
	}
	if err != nil {
		return nil, err
	}
	key := newCipher(record.Key)
	s.shared.Store(&key)
	return key, nil
}

func newKey() []byte {
	key := make([]byte, keySize)
	rand.Read(key)
	return key
}

// newCipher cannot fail for a key of keySize.
func newCipher(key []byte) cipher.AEAD {
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
