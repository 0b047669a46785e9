package oauth

import (
	"context"
	"encoding/json"

	"go.uber.org/zap"
)

// Version 1 of the store kept one record for all entries with the same URL and
// client ID. Such a record moves to the only entry that fits it.
//
// A Store locks one key at a time, so the move has three steps: claim the
// record, copy it, and delete it. The claim keeps two entries from both getting
// the login, and lets a move that was cut short be finished.

// locate returns the key of the entry's record, after moving a version 1 record
// there if the entry may take one. In a store that cannot be written, that
// record is used where it is. The caller holds a.turn.
func (a *Authorizer) locate(ctx context.Context) Key {
	if !a.inherits(ctx) {
		return a.key
	}
	if err := a.migrate(ctx); err != nil {
		a.log.Debug("the version 1 login cannot be moved yet", zap.Error(a.mask.Error(err)))
		if !a.hasRecord(ctx, a.key) {
			return a.version1Key
		}
	}
	return a.key
}

// inherits reports whether the record under the version 1 key is for this entry.
func (a *Authorizer) inherits(ctx context.Context) bool {
	if a.opts.User != "" {
		return false // Version 1 knew only the runtime's own user.
	}
	data, err := a.loadStore(ctx, a.version1Key)
	var r record
	if err != nil || json.Unmarshal(data, &r) != nil {
		return false
	}
	if r.Version != 1 {
		return r.ClaimedBy == a.key.Server
	}
	sole := a.opts.SoleEntry == nil || a.opts.SoleEntry()
	return sole && !a.hasRecord(ctx, a.key)
}

func (a *Authorizer) migrate(ctx context.Context) error {
	var claimed *record
	err := a.updateStore(ctx, a.version1Key, func(stored []byte) []byte {
		r, err := a.decode(stored)
		if err != nil || (r.Version != 1 && r.ClaimedBy != a.key.Server) {
			return stored // Another process was quicker.
		}
		r.ClaimedBy = a.key.Server
		claimed = &r
		return r.encode()
	})
	if err != nil || claimed == nil {
		return err
	}

	claimed.ClaimedBy = ""
	err = a.updateStore(ctx, a.key, func(stored []byte) []byte {
		if stored != nil {
			return stored
		}
		return claimed.encode()
	})
	if err != nil {
		return err
	}
	return a.updateStore(ctx, a.version1Key, func([]byte) []byte { return nil })
}

func (a *Authorizer) hasRecord(ctx context.Context, key Key) bool {
	data, err := a.loadStore(ctx, key)
	return err == nil && data != nil
}
