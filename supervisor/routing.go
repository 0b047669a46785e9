package supervisor

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/names"
)

// How the manager finds the actor for a job.

// errLoginUnknown says that a job cannot be placed before the token store has been asked.
var errLoginUnknown = errors.New("it is not known whether the user has a login")

// rerouteMsg brings back a job that is to go to another actor.
type rerouteMsg struct {
	job *job
	// login is what has been learnt of the user's login at the job's entry, if anything.
	login loginState
}

func (msg rerouteMsg) abandon(err error) { msg.job.abandon(err) }

// dispatch gives a new job to an actor, or fails it.
func (m *manager) dispatch(j *job) {
	if j.task != nil {
		m.dispatchAboutTask(j)
	} else if bd := m.board.lookUp(j); bd != nil {
		j.forward(bd)
	} else {
		m.place(j)
	}
}

// lookUp finds the job's entries, and returns its binding if that is ready.
func (b *board) lookUp(j *job) *binding {
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := b.findSession(j.owner)
	j.entries = b.candidates(s, j)
	return j.readyBinding(s)
}

// candidates returns the entries that may be able to run j, best first. The caller holds the lock.
func (b *board) candidates(s *session, j *job) []*entry {
	var e *entry
	switch {
	case j.tool != nil:
		e = b.names.owners[j.name]
		j.guessed = e == nil
	case !j.prompt:
		e = b.entries[j.name]
	}
	if e != nil {
		j.onlyEntry[0] = e
		return j.onlyEntry[:]
	}
	if j.tool != nil || j.prompt {
		return b.mayOwn(s, j.name, j.prompt)
	}
	return nil
}

// readyBinding returns the session's binding if the job can go there with no
// change to the board, as nearly all can. The caller holds the lock.
func (j *job) readyBinding(s *session) *binding {
	if len(j.entries) == 0 {
		return nil
	}
	bd := s.bindings[j.entries[0].name]
	if bd == nil || bd.row == nil || !bd.row.fits(s) || j.mustClaim(bd.row) {
		return nil
	}
	return bd
}

// mustClaim reports whether the job makes a row its session's own. A tool that is
// not listed yet counts as a write. The caller holds the lock.
func (j *job) mustClaim(r *row) bool {
	if r.writer.Load() != nil || !r.exclusive() {
		return false
	}
	if j.tool == nil {
		return j.write
	}
	tool := r.offer.tool(j.name)
	return j.write || tool == nil || !tool.ReadOnly
}

// place binds the job's session to a row of the job's first entry, and forwards the job.
func (m *manager) place(j *job) {
	if len(j.entries) == 0 || !m.board.has(j.entries[0]) {
		j.refuse(j.unknown())
		return
	}
	var bd *binding
	var err error
	m.change(func(b *board) {
		s := b.openSession(j.owner)
		bd, err = m.bindingFor(s, j.entries[0])
		if err == nil && j.mustClaim(bd.row) {
			err = m.claimFor(bd)
		}
	})
	switch {
	case errors.Is(err, errLoginUnknown):
		m.checkLogin(j)
	case err != nil:
		j.refuse(err)
	default:
		j.forward(bd)
	}
}

func (m *manager) reroute(msg rerouteMsg) {
	j := msg.job
	if j.task != nil && msg.login == loginUnknown {
		m.dispatchAboutTask(j)
		return
	}
	if j.binding != nil && j.binding.ended {
		j.refuse(errAfterSession)
		return
	}
	if msg.login != loginUnknown && m.board.has(j.entries[0]) {
		m.change(func(b *board) { b.noteLogin(b.openSession(j.owner).user, j.entries[0], msg.login) })
	}
	m.place(j)
}

// noteLogin records what has been learnt of a user's login. The caller holds the lock for writing.
func (b *board) noteLogin(u *user, e *entry, login loginState) {
	a := u.account(e.name, b.now())
	a.login = max(a.login, login)
	b.version.Add(1)
	b.refresh(e, u)
}

// checkLogin asks the token store, beside the manager, whether the job's user has
// a login. If so they must not be a guest, who would be served as if they had none.
func (m *manager) checkLogin(j *job) {
	if m.unanswered.Load() >= maxUnanswered {
		j.refuse(commands.ErrBusy)
		return
	}
	server := *j.entries[0].server
	m.unanswered.Add(1)
	m.background.Go(func() {
		defer m.unanswered.Add(-1)
		ctx, cancel := context.WithTimeout(j.cmd.Context(), storeWait)
		defer cancel()
		defer context.AfterFunc(m.closing, cancel)()
		login := m.rt.storedLogin(ctx, server, j.owner.User)
		if err := j.cmd.Context().Err(); err != nil {
			j.fail(callerr.NotSent(err))
		} else {
			j.reroute(login)
		}
	})
}

// storedLogin asks the token store whether a user has a login. If the store cannot be read, the
// answer is yes. The user then gets a connection of their own, which meets the same error and reports it.
func (rt *Runtime) storedLogin(ctx context.Context, server config.Server, user string) loginState {
	authorizer := newCredentials(rt, user, rt.log, nil).newAuthorizer(server)
	id, err := guard.Call(ctx, rt.log, "the token store", func() (string, error) {
		id, _, err := authorizer.LoginID(ctx)
		return id, err
	})
	if id == "" && err == nil {
		return loginNone
	}
	return loginOwn
}

// mayOwn returns the entries that could have a prompt, or a tool that is not
// listed: those with its prefix that have it or are not connected. The caller holds the lock.
func (b *board) mayOwn(s *session, name string, prompt bool) []*entry {
	var sure, possible []*entry
	for _, e := range b.entries {
		state, prefix := e.stateFor(s), e.server.Prefix
		if e.isYetToList(s) {
			// A row that restarts for another client or login says Restarting, or for a moment
			// still Connected. But the session has no listing, just as during a first start.
			state = commands.Starting
		}
		switch {
		case prompt && e.offerFor(s).prompt(name) != nil:
			sure = append(sure, e)
		case prefix == "" && state != commands.Starting && state != commands.Idle:
			// Any name could be its, and a mistyped one must not be blamed on it.
		case state != commands.Connected && names.MayOwn(prefix, name):
			possible = append(possible, e)
		}
	}
	if len(sure) > 0 {
		return []*entry{slices.MinFunc(sure, byName)}
	}
	slices.SortFunc(possible, byName)
	return possible
}

// stateFor returns the state that a session's next read would find. The caller holds the lock.
func (e *entry) stateFor(s *session) commands.State {
	if r := e.rowFor(s); r != nil {
		return r.status.State
	}
	return e.statusWithoutRow(s).State
}
