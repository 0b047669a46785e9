package suspend

import "github.com/mcpvisor/mcpvisor/internal/budget"

// Limits bound what one owner's parked calls hold. All three are required.
type Limits struct {
	// Open is how many of its questions may wait for an answer.
	Open int
	// Bytes is how much its parked calls may hold: their first requests, their
	// questions, and the results of those that have ended.
	Bytes int
	// Budget is charged with the same bytes. It may be shared with other owners
	// and other uses.
	Budget *budget.Budget
}

// share is what one parked call counts for.
type share struct {
	owner  string
	limits Limits
	bytes  int
	open   bool
}

type ownerUsage struct{ open, bytes int }

// usage adds up the shares. The table's lock guards it.
type usage struct {
	open, maxOpen int
	owners        map[string]ownerUsage // only those that hold something
}

// full reports whether owner's parked calls have reached their limit of bytes.
func (u *usage) full(owner string, limits Limits) bool {
	return u.owners[owner].bytes >= limits.Bytes
}

// take counts s with an open question, if it fits.
func (u *usage) take(s *share) error {
	held := u.owners[s.owner]
	if held.open >= s.limits.Open || u.maxOpen > 0 && u.open >= u.maxOpen {
		return ErrTooMany
	}
	if held.bytes+s.bytes > s.limits.Bytes || !s.limits.Budget.Take(s.bytes) {
		return ErrNoRoom
	}
	s.open = true
	u.add(s.owner, +1, s.bytes)
	return nil
}

// grow adds a result of n bytes to s, if there is any room left. A result that
// does not quite fit is kept: its call has had its effect, and going past the
// limit is what makes the table refuse the owner's next call before that has one.
func (u *usage) grow(s *share, n int) bool {
	if u.full(s.owner, s.limits) || !s.limits.Budget.Take(1) {
		return false
	}
	s.limits.Budget.Force(n - 1)
	s.bytes += n
	u.add(s.owner, 0, n)
	return true
}

// closeQuestion stops counting s as an open question.
func (u *usage) closeQuestion(s *share) {
	if s.open {
		s.open = false
		u.add(s.owner, -1, 0)
	}
}

// give returns all that s holds.
func (u *usage) give(s *share) {
	u.closeQuestion(s)
	s.limits.Budget.Give(s.bytes)
	u.add(s.owner, 0, -s.bytes)
}

func (u *usage) add(owner string, open, bytes int) {
	u.open += open
	held := u.owners[owner]
	held.open += open
	held.bytes += bytes
	if held == (ownerUsage{}) {
		delete(u.owners, owner)
	} else {
		u.owners[owner] = held
	}
}
