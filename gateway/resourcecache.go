package gateway

import (
	"sync"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
)

// resourceCache holds the index that one session last made. A server's resources
// can show what was done in its instance, so no other session uses it.
type resourceCache struct {
	mu      sync.Mutex
	index   *resourceIndex
	account *access.Account // pays for index
	// changed says that a server has announced a change since. Only a client that
	// listens has its servers watched, so the index may be outdated without it.
	changed bool
	closed  bool
}

// get returns the index if it was made for this profile and no change is known, and else nil.
func (c *resourceCache) get(profile *access.Permissions) *resourceIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index == nil || c.changed || c.index.profile != profile {
		return nil
	}
	return c.index
}

// lastListing returns what a server last listed, or nil.
func (c *resourceCache) lastListing(server string) *listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index == nil {
		return nil
	}
	return c.index.listings[server]
}

// put replaces the index. It keeps none that would take the caller past a quarter
// of its budget, so that caches cannot crowd out its requests.
func (c *resourceCache) put(index *resourceIndex, account *access.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
	budget := account.Budget()
	fits := budget.Held()+index.bytes <= budget.Limit()/4
	if fits && !c.closed && account.TakeBytes(index.bytes) == nil {
		c.index, c.account, c.changed = index, account, false
	}
}

func (c *resourceCache) markChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = true
}

// close drops the index, and each that is put later.
func (c *resourceCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
	c.closed = true
}

// drop needs the lock.
func (c *resourceCache) drop() {
	if c.index != nil {
		c.account.GiveBytes(c.index.bytes)
		c.index, c.account = nil, nil
	}
}
