package supervisor

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
)

// status leaves out what the board adds: stderr, the tool count and clashes.
func (a *actor) status() commands.Status {
	handshake := a.offer.handshake
	s := commands.Status{
		Server: a.name, Transport: a.server.Transport, Required: a.rt.requires(a.server),
		State: a.life.State, Since: a.life.Since, Restarts: a.life.Restarts, NextAttempt: a.life.NextAttempt,
		Exit: a.lastExit, Protocol: handshake.ProtocolVersion, Warnings: slices.Clone(a.server.Warnings),
	}
	if !errors.Is(a.life.Cause, commands.ErrClosed) {
		s.Cause = a.life.Cause
	}
	if a.heldUp() {
		s.Warnings = append(s.Warnings, heldUpNotice)
	}
	if a.offer.live {
		s.Transport = a.offer.transport
	}
	if a.session != nil {
		s.PID = a.session.PID()
	}
	if handshake.Capabilities != nil && handshake.ServerInfo != nil {
		s.Info, s.Capabilities = *handshake.ServerInfo, *handshake.Capabilities
	}
	if a.offer.catalogue != nil {
		for _, warning := range a.offer.catalogue.Warnings {
			s.Warnings = append(s.Warnings, a.masker.Hide(warning))
		}
	}
	return s
}

// publish puts the server's summary on the board, and logs its state.
func (a *actor) publish(from commands.State) {
	s := summary{status: a.status(), prefix: a.server.Prefix, stderr: a.lastStderr}
	if a.attempt != nil && a.life.Cause == nil {
		s.stderr = a.attempt.stderr // a slow start may be saying why; a failure's lines stay until success
	}
	if !a.server.Disabled {
		s.catalogue, s.instructions = a.offer.catalogue, a.offer.handshake.Instructions
	}
	a.rt.board.update(a.row, s)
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
	if s.status.PID != 0 {
		fields = append(fields, zap.Int("pid", s.status.PID))
	}
	if stderr := s.stderr.lines(); level == zap.WarnLevel && len(stderr) > 0 {
		fields = append(fields, zap.Strings("stderr", stderr))
	}
	line.Write(fields...)
}
