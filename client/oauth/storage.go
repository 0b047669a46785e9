package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// saveRetry is the least time between two tries to save a token on the way to a
// request, and the longest that such a try holds up the request.
const saveRetry = time.Second

var errNotSaved = errors.New("the token could not be saved")

// unsaved is a record that the store refused. It stands in for the stored one,
// whose refresh token may be spent, until another process stores a token or
// logs out.
type unsaved struct {
	storedToken string
	record      []byte
}

// Flush tries again to save a token that the store refused. It does nothing if
// there is none. Call it before the Authorizer is dropped.
func (a *Authorizer) Flush(ctx context.Context) error {
	if a.nextSave.Load() == nil {
		return nil
	}
	return a.mask.Error(a.change(ctx, func(*record) error { return nil }))
}

// flushIfDue is Flush for one of the requests that come after a pause.
func (a *Authorizer) flushIfDue(ctx context.Context) {
	due := a.nextSave.Load()
	if due == nil || !passed(*due) || !a.nextSave.CompareAndSwap(due, new(time.Now().Add(saveRetry))) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, saveRetry)
	defer cancel()
	_ = a.Flush(ctx) // The first failure was logged, and a later request tries again.
}

// change is update for callers that do not hold a.turn.
func (a *Authorizer) change(ctx context.Context, change func(*record) error) error {
	if err := a.turn.take(ctx); err != nil {
		return err
	}
	defer a.turn.release()
	return a.update(ctx, change)
}

// update runs change on the latest record under the store's lock, then keeps
// and uses the result, whatever change returns. The caller holds a.turn.
func (a *Authorizer) update(ctx context.Context, change func(*record) error) (err error) {
	var result *unsaved
	key := a.locate(ctx)
	storeErr := a.updateStore(ctx, key, func(data []byte) []byte {
		var stored record
		if stored, err = a.decode(data); err != nil {
			return data
		}
		storedToken := stored.current().AccessToken
		r := a.latest(stored)
		err = change(&r)
		a.use(r.current())
		r.ClaimedBy = ""
		if key == a.version1Key {
			r.ClaimedBy = a.key.Server
		}
		result = &unsaved{storedToken, r.encode()}
		return result.record
	})
	switch {
	case result == nil && storeErr != nil:
		return fmt.Errorf("token store: %w", storeErr)
	case storeErr != nil:
		if a.unsaved == nil {
			a.log.Warn("the token is kept in memory until it can be saved", zap.Error(a.mask.Error(storeErr)))
		}
		a.unsaved = result
		a.nextSave.Store(new(time.Now().Add(saveRetry)))
		return cmp.Or(err, fmt.Errorf("%w: %w", errNotSaved, storeErr))
	case result != nil:
		a.dropUnsaved()
	}
	return err
}

// load reads the latest record without the store's lock. The caller holds a.turn.
func (a *Authorizer) load(ctx context.Context) (record, error) {
	data, err := a.loadStore(ctx, a.locate(ctx))
	if err != nil {
		return record{}, fmt.Errorf("token store: %w", err)
	}
	stored, err := a.decode(data)
	if err != nil {
		return record{}, err
	}
	return a.latest(stored), nil
}

// latest returns stored, or the unsaved record that stands in for it.
func (a *Authorizer) latest(stored record) record {
	if a.unsaved == nil || a.unsaved.storedToken != stored.current().AccessToken {
		return stored
	}
	r, _ := a.decode(a.unsaved.record) // This program encoded it.
	return r
}

func (a *Authorizer) dropUnsaved() {
	a.unsaved = nil
	a.nextSave.Store(nil)
}

// loadStore is the store's Load, with a panic as an error.
func (a *Authorizer) loadStore(ctx context.Context, key Key) ([]byte, error) {
	return guard.Call(ctx, a.log, "the token store", func() ([]byte, error) { return a.store.Load(ctx, key) })
}

// updateStore is the store's Update, with a panic as an error.
func (a *Authorizer) updateStore(ctx context.Context, key Key, change func([]byte) []byte) (err error) {
	panicked := guard.Run(a.log, "the token store or OAuth handler", func() { err = a.store.Update(ctx, key, change) })
	return cmp.Or(panicked, err)
}
