package supervisor

import (
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How the manager keeps an entry within its limits on instances. Everything here needs the board's lock.

// hasRoomFor reports whether a user can have one more row with none ending for it.
func (e *entry) hasRoomFor(u *user) bool {
	limits := e.server.Limits
	return e.countRows(u) < limits.Instances && len(e.rows) < limits.TotalInstances
}

func (e *entry) countRows(u *user) (count int) {
	for _, r := range e.rows {
		if r.user.Load() == u {
			count++
		}
	}
	return count
}

// makeRoom ends idle rows until a user can have one more. That takes more than one
// only after a reload has lowered a limit.
func (m *manager) makeRoom(e *entry, u *user) error {
	for !e.hasRoomFor(u) {
		r, err := e.rowToEvict(u)
		if err != nil {
			return err
		}
		m.endRow(r, ending{reason: commands.EndedByLimit})
	}
	return nil
}

// rowToEvict returns the user's own longest idle row, first of those with no instance. At the
// limit for the whole entry, a row that holds nothing goes before it, whoever's that is.
func (e *entry) rowToEvict(u *user) (*row, error) {
	own := e.countRows(u)
	atOwnLimit := own >= e.server.Limits.Instances
	if !atOwnLimit {
		if r := e.longestIdle((*row).holdsNothing); r != nil {
			return r, nil
		}
	}
	isOwn := func(r *row) bool { return r.user.Load() == u }
	if r := e.longestIdle(func(r *row) bool { return isOwn(r) && r.status.State == commands.Idle }); r != nil {
		return r, nil
	}
	if r := e.longestIdle(isOwn); r != nil {
		return r, nil
	}
	if atOwnLimit {
		return nil, fmt.Errorf("%w: the user has %d instances of it at work, which is its limits.instances", commands.ErrBusy, own)
	}
	return nil, fmt.Errorf("%w: it has %d instances, which is its limits.totalInstances", commands.ErrBusy, len(e.rows))
}

// holdsNothing reports whether ending a row would cost nobody any state.
func (r *row) holdsNothing() bool {
	if r.outlivesSessions() {
		return false
	}
	return !r.usedBy.anybody || (r.status.State != commands.Connected && r.status.State != commands.Starting)
}

// longestIdle returns the one among an entry's idle rows that eligible accepts, or nil.
func (e *entry) longestIdle(eligible func(*row) bool) (idlest *row) {
	for _, r := range e.rows {
		if !eligible(r) || !r.isIdle() {
			continue
		}
		if idlest == nil || r.actor.load.lastJobEnd.Load() < idlest.actor.load.lastJobEnd.Load() {
			idlest = r
		}
	}
	return idlest
}

// isIdle reports whether a row has no call, question, login, task or subscription.
func (r *row) isIdle() bool {
	for bd := range r.bindings {
		if len(bd.subscribed) > 0 {
			return false
		}
	}
	return r.actor.load.admitted.Load() == 0 && r.actor.load.awaitingPerson.Load() == 0 && !r.hasWantedTask()
}
