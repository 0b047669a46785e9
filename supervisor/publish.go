package supervisor

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// status leaves out what the board adds: the owner, stderr, spared programs, the tool count and clashes.
func (a *actor) status() commands.Status {
	s := commands.Status{
		Server: a.name, Prefix: a.server.Prefix, Transport: a.server.Transport, Required: a.rt.requires(a.server), Lazy: a.server.Lazy,
		State: a.life.State, Since: a.life.Since, Restarts: a.life.Restarts, NextAttempt: a.life.NextAttempt,
		Instance: a.last.instance, LastEnd: a.last.end, Exit: a.last.exit, Warnings: slices.Clone(a.server.Warnings),
	}
	if !errors.Is(a.life.Cause, commands.ErrClosed) {
		s.Cause = a.life.Cause
	}
	if a.heldUp() {
		s.Warnings = append(s.Warnings, heldUpNotice)
	}
	if warning := a.life.LimitWarning(); warning != "" {
		s.Warnings = append(s.Warnings, warning)
	}
	if a.peer != nil {
		s.PID = a.peer.PID()
	}
	l := a.offer.listing
	if l == nil {
		return s
	}
	addHandshake(&s, l)
	if a.offer.live {
		s.Transport = l.transport
	}
	for _, warning := range l.catalogue.Load().Warnings {
		s.Warnings = append(s.Warnings, a.masker.Hide(warning))
	}
	return s
}

func (a *actor) summary() summary {
	s := summary{
		status: a.status(), stderr: a.last.stderr, spared: &a.spared, generation: a.generation, declared: a.declaration,
		noSessionID: a.last.noSessionID, anonymous: a.last.anonymous,
	}
	if a.attempt != nil && a.life.Cause == nil {
		s.stderr = a.attempt.stderr // a slow start may be saying why; a failure's lines stay until success
	}
	if a.peer != nil {
		s.tree = a.tree()
	}
	if !a.server.Disabled {
		s.offer = a.offer
	}
	return s
}

// publish puts the server's summary on the board, and logs its state.
func (a *actor) publish(from commands.State) {
	s := a.summary()
	if held := a.rt.board.update(a.row, s); held != nil {
		a.offer.listing, a.catalogue = held, held.catalogue.Load()
	}
	a.logState(from, s)
}

func (a *actor) logState(from commands.State, s summary) {
	level := zap.InfoLevel
	if from == s.status.State {
		level = zap.DebugLevel
	} else if s.status.Cause != nil && !a.life.Retired {
		level = zap.WarnLevel
	}
	line := a.log.Check(level, "server "+string(s.status.State))
	if line == nil {
		return
	}
	fields := []zap.Field{zap.Error(s.status.Cause), zap.Int("restarts", s.status.Restarts)}
	if user := a.row.user.Load().id; user != "" {
		fields = append(fields, zap.String("user", text.Line(user)))
	}
	if s.status.PID != 0 {
		fields = append(fields, zap.Int("pid", s.status.PID))
	}
	if stderr := s.stderr.lines(); level == zap.WarnLevel && len(stderr) > 0 {
		fields = append(fields, zap.Strings("stderr", stderr))
	}
	line.Write(fields...)
}
