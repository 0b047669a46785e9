package proc

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSpared bounds how many spared processes one tree reports.
const maxSpared = 16

// detached is the part of a tree that has left its session. Only the goroutine
// that stops the tree uses it.
type detached struct {
	mark    mark
	display bool // the leader was given one

	// automated has the births of the processes that were found to be automated.
	// A browser's children lack its arguments, and would be spared once it is gone.
	automated map[int]uint64
	// doomed has the births of all that were to end, until they are reaped.
	doomed  map[int]uint64
	spared  []Spared
	settled bool // nothing is left to end, nor anything that could start more
}

func newDetached(m mark, environ []string) *detached {
	return &detached{mark: m, display: namesDisplay([]byte(strings.Join(environ, "\x00")))}
}

func (d *detached) hasDisplay() bool { return d.display }

// signal reaches all that are not spared.
func (d *detached) signal(ctx context.Context, signals ...unix.Signal) {
	for _, pid := range d.survey(ctx) {
		signalIf(d.bearsMark, pid, signals...)
	}
}

func (d *detached) bearsMark(pid int) bool { return slices.Contains(marksOf(pid), d.mark) }

// settle reports whether all that are not spared ended before ctx did. It comes
// after the session has emptied, when nothing more can detach itself from that.
func (d *detached) settle(ctx context.Context, kill bool) bool {
	for !d.settled && ctx.Err() == nil {
		living := slices.Concat(d.survey(ctx), d.exiting())
		d.settled = len(living) == 0 && ctx.Err() == nil
		if kill {
			for _, pid := range living {
				signalIf(d.bearsMark, pid, unix.SIGKILL)
			}
		}
		for _, pid := range living {
			for ctx.Err() == nil && running(pid) && birthOf(pid) == d.doomed[pid] {
				pauseFor(ctx, pid)
			}
		}
	}
	d.reap()
	return d.settled
}

// exiting returns the doomed processes that have begun to exit, and not finished. Such a
// process has no environment any more, so a survey misses it if its stamp is an inner host's.
func (d *detached) exiting() (pids []int) {
	for pid, birth := range d.doomed {
		s, err := statOf(pid)
		if err == nil && s.birth == birth && s.flags&flagExiting != 0 && !s.isZombie() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// reap clears the zombies that have become the host's children.
func (d *detached) reap() {
	for pid, birth := range d.doomed {
		if isChild(pid) && birthOf(pid) == birth {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
}

// survey returns the living processes that must end, and notes the spared ones.
func (d *detached) survey(ctx context.Context) (living []int) {
	if d.mark == 0 {
		return nil
	}
	pids := hostCensus.detached(ctx)[d.mark]
	if ctx.Err() != nil {
		return nil
	}
	if d.doomed == nil {
		d.doomed, d.automated = map[int]uint64{}, map[int]uint64{}
	}
	all := family{}
	for _, pid := range pids {
		if !running(pid) {
			d.doomed[pid] = birthOf(pid)
			continue
		}
		h := inspectHelper(pid, d.display)
		if birth, known := d.automated[pid]; known && birth == h.birth {
			h.automated = true
		}
		all[pid] = h
	}

	d.spared = nil
	for _, pid := range slices.Sorted(maps.Keys(all)) {
		h := all[pid]
		verdict := all.judge(pid)
		if verdict == automatedHelper {
			d.automated[pid] = h.birth
		}
		if verdict != usersProgram {
			d.doomed[pid] = h.birth
			living = append(living, pid)
		} else if all.judge(h.parent) != usersProgram && len(d.spared) < maxSpared {
			d.spared = append(d.spared, describeSpared(pid, h.birth))
		}
	}
	return living
}

func describeSpared(pid int, birth uint64) Spared {
	name, _ := os.ReadFile(procFile(pid, "comm"))
	return Spared{
		PID: pid, Name: strings.TrimSuffix(string(name), "\n"),
		Running: func() bool { return running(pid) && birthOf(pid) == birth },
	}
}
