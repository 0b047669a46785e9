package login

import "context"

// Changes finds out whose logins have begun or ended, on any replica. It is for one goroutine.
type Changes struct {
	logins *Logins
	seen   [shardCount]map[sighting]bool
}

// sighting is a login at one stage.
type sighting struct {
	id, user string
	done     bool
}

// Changes returns a new follower of the store, to which all logins are news.
func (ls *Logins) Changes() *Changes { return &Changes{logins: ls} }

// Next reads the store, and returns the users whose logins have changed since its
// last call. A shard that cannot be read is left for the next call.
func (c *Changes) Next(ctx context.Context) Users {
	changed := Users{}
	for i, before := range c.seen {
		r, err := c.logins.shards[i].load(ctx)
		if err != nil {
			continue
		}
		now := map[sighting]bool{}
		for _, e := range r.Logins {
			s := sighting{e.ID, e.User, e.Done}
			now[s] = true
			if !before[s] {
				changed[s.user] = true
			}
		}
		for s := range before {
			if !now[s] && !s.done {
				changed[s.user] = true
			}
		}
		c.seen[i] = now
	}
	return changed
}

// Users is a set of users, by the digests that the store knows them by.
type Users map[string]bool

// Has reports whether the user with this id is in the set.
func (u Users) Has(user string) bool { return len(u) > 0 && u[userDigest(user)] }
