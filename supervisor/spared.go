package supervisor

import (
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// maxSpared is how many spared programs a status names. The oldest make room.
const maxSpared = 16

// sparedList keeps the programs that an actor's instances have left running.
type sparedList struct {
	mu       sync.Mutex
	programs []sparedProgram
}

type sparedProgram struct {
	commands.Process
	running func() bool
}

// noteSpared also logs the program, since the status ends with the actor.
func (a *actorCore) noteSpared(p commands.Process, running func() bool) {
	p.Name = text.Line(a.masker.Hide(p.Name))
	a.log.Info("left a program running, as it may be the user's browser or editor", zap.String("program", p.Name), zap.Int("pid", p.PID))
	a.spared.add(sparedProgram{p, running})
}

func (l *sparedList) add(p sparedProgram) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropEnded()
	if len(l.programs) == maxSpared {
		l.programs = slices.Delete(l.programs, 0, 1)
	}
	l.programs = append(l.programs, p)
}

// running returns those that have not ended. The list may be nil.
func (l *sparedList) running() (processes []commands.Process) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropEnded()
	for _, p := range l.programs {
		processes = append(processes, p.Process)
	}
	return processes
}

func (l *sparedList) dropEnded() {
	l.programs = slices.DeleteFunc(l.programs, func(p sparedProgram) bool { return !p.running() })
}
