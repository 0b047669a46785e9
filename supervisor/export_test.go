package supervisor

// Records counts what a runtime holds for users, sessions and tool names, beside its own user and session.
func (rt *Runtime) Records() int {
	b := rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	own := b.plain
	return len(b.users) - 1 + len(b.watching) - 1 + len(own.user.sessions) - 1 +
		len(own.user.accounts) + len(own.bindings) + len(b.names.owners)
}

// MiscountedListings counts the listings that are kept for more or fewer holders than they have.
func (rt *Runtime) MiscountedListings() (wrong int) {
	b := rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, e := range b.entries {
		holders := map[*listing]int{}
		count := func(kept offers) {
			for _, o := range kept {
				holders[o.listing]++
			}
		}
		count(e.common)
		for _, r := range e.rows {
			holders[r.offer.listing]++
		}
		for _, u := range b.users {
			if a := u.accounts[e.name]; a != nil {
				count(a.offers)
			}
		}
		for _, l := range e.listings {
			if l.holders != holders[l] {
				wrong++
			}
		}
	}
	return wrong
}
