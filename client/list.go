package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	maxPages = 100_000
	// optionalWait bounds a request that a server may ignore and still be of use.
	optionalWait = 2 * time.Second
)

// Listing is a server's tools and prompts, in its own bytes.
type Listing struct {
	Tools   []json.RawMessage
	Prompts []json.RawMessage
	// freshFor is how long the listing can be trusted with no word from the server. With 0 there is no limit.
	freshFor time.Duration
}

// List asks for the tools, whether or not the server declares any, and for the
// prompts. Undeclared tools and prompts do not hold it up for long: those of
// previous then stay, and Follow tries again.
func (s *Session) List(ctx context.Context, previous Listing) (Listing, error) {
	return s.lists.list(ctx, previous, optionalWait)
}

// lister reads a server's lists.
type lister struct {
	core      *core
	calls     *pendingCalls
	changed   chan struct{} // has a value if the lists may have changed
	hasListed atomic.Bool   // the server has answered tools/list
}

func (l *lister) list(ctx context.Context, previous Listing, wait time.Duration) (Listing, error) {
	select {
	case <-l.changed:
	default:
	}
	optional, cancel := context.WithTimeout(ctx, wait)
	var both sync.WaitGroup
	defer both.Wait()
	defer cancel()

	prompts := pagedList{ttl: never}
	caps := l.core.protocol().server.Capabilities
	if caps.Prompts != nil {
		getPrompts := func() {
			var err error
			prompts, err = l.pages(optional, wire.ListPrompts, "prompts")
			if err != nil {
				prompts = pagedList{items: previous.Prompts, ttl: never}
				l.markChanged()
			}
		}
		both.Go(func() { l.core.contain(getPrompts) })
	}
	toolCtx := ctx
	if caps.Tools == nil {
		toolCtx = optional
	}
	tools, err := l.pages(toolCtx, wire.ListTools, "tools")
	_, refused := errors.AsType[*commands.ServerError](err)
	switch {
	case err == nil, refused && caps.Tools == nil:
	case ctx.Err() == nil && toolCtx.Err() != nil:
		tools = pagedList{items: previous.Tools, ttl: never}
		l.markChanged()
	default:
		return Listing{}, fmt.Errorf("listing tools: %w", err)
	}
	both.Wait()
	return Listing{Tools: tools.items, Prompts: prompts.items, freshFor: l.freshFor(tools.ttl, prompts.ttl)}, nil
}

// pagedList is all pages of a list.
type pagedList struct {
	items []json.RawMessage
	// ttl is the shortest time for which a modern server says that a page stays fresh.
	ttl time.Duration
}

// pages gathers a paged list, whose items are under key. An empty cursor is
// followed once, since it may be a real one, and a repeated cursor ends the list.
func (l *lister) pages(ctx context.Context, method, key string) (pagedList, error) {
	list := pagedList{ttl: never}
	var params []byte
	followed := map[string]bool{}
	size := 0
	for {
		raw, err := l.calls.do(&Call{Context: ctx, Method: method, Params: params})
		if refusal, refused := errors.AsType[*commands.ServerError](err); refused {
			hasNoList := params == nil && refusal.Code == wire.CodeMethodNotFound
			if hasNoList || followed[`""`] {
				return list, nil
			}
		}
		if err != nil {
			return pagedList{}, err
		}
		size += len(raw)
		if limit := l.core.server().Limits.MessageBytes; size > limit || len(followed) >= maxPages {
			return pagedList{}, fmt.Errorf("%w: %w: the list goes on past %d bytes or %d pages",
				commands.ErrOutcomeUnknown, commands.ErrTooLarge, limit, maxPages)
		}
		cursor, ok := list.addPage(raw, key)
		if !ok {
			return pagedList{}, fmt.Errorf("%w: %q in the reply to %s is not a list", commands.ErrOutcomeUnknown, key, method)
		}
		if method == wire.ListTools {
			l.hasListed.Store(true)
		}
		if jsonx.IsNull(cursor) || followed[string(cursor)] {
			return list, nil
		}
		followed[string(cursor)] = true
		params = append([]byte(`"cursor":`), cursor...)
	}
}

// addPage takes a page's items and returns its next cursor. It reports false if they are no list.
func (l *pagedList) addPage(raw json.RawMessage, key string) (cursor json.RawMessage, ok bool) {
	var page map[string]json.RawMessage
	if jsonx.Unmarshal(raw, &page) != nil {
		page = map[string]json.RawMessage{key: raw} // some servers send the bare list
	}
	var items []json.RawMessage
	if !jsonx.IsNull(page[key]) && jsonx.Unmarshal(page[key], &items) != nil {
		return nil, false
	}
	l.items = append(l.items, items...)
	milliseconds := min(max(jsonx.Lenient[float64](page["ttlMs"]), 0), float64(longestTTL.Milliseconds()))
	l.ttl = min(l.ttl, time.Duration(milliseconds)*time.Millisecond)
	return page["nextCursor"], true
}
