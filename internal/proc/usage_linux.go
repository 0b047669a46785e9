package proc

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is measured in three steps, each far dearer than the last, and each
// taken only if the last shows a change: has any process run, which processes
// are there, and how much memory do they hold?

// censusWait keeps a stranger that is stuck in the kernel from stopping all measuring.
const censusWait = 500 * time.Millisecond

var errNoProcfs = errors.New("/proc cannot be read, or is that of another PID namespace")

type meterState struct {
	// outside has the session of each process that was in no tree's at the last look.
	// Only a new one there can be a helper that has detached itself.
	outside map[int]int
	marked  map[mark][]int // of the last census
}

type gaugeState struct {
	members map[int]*member
	// departed is the CPU time of processes that have ended with no parent in the tree to inherit it.
	departed time.Duration
	// weighed is the tree as it was when its memory was last added up.
	weighed footprint
}

// member is a process of a tree.
type member struct {
	usageStat
	clock time.Duration
	// settled says that clock was read before the process's children were looked for.
	settled bool
}

// footprint is what can be had cheaply, and moves whenever a tree's memory does.
type footprint struct {
	processes        int
	resident, faults int64 // in pages
}

func (m *Meter) measure(gauges []*Gauge) {
	var changed []*Gauge
	for _, g := range gauges {
		if g.state.readClocks() || g.Err != nil {
			changed = append(changed, g)
		}
	}
	if len(changed) == 0 {
		return
	}
	sessions, known := m.state.listSessions()
	for _, g := range changed {
		if !known {
			g.record(Usage{}, errNoProcfs)
			continue
		}
		tree := g.process.tree
		pids := append(m.state.detachedOf(tree), sessions[tree.pid]...)
		g.record(g.state.measure(pids, g.Usage.Memory))
	}
}

// readClocks reports whether the tree may have changed. A process that has not run has neither grown nor forked.
func (s *gaugeState) readClocks() (changed bool) {
	for pid, p := range s.members {
		clock := cpuClock(pid)
		changed = changed || clock != p.clock || !p.settled
		p.clock, p.settled = clock, true
	}
	return changed || len(s.members) == 0
}

// cpuClock returns the CPU time of a process to the nanosecond, or 0. It is what
// clock_getcpuclockid(3) gives, and needs neither a descriptor nor a permission.
func cpuClock(pid int) time.Duration {
	const schedulerClock = 2 // CPUCLOCK_SCHED
	var now unix.Timespec
	if unix.ClockGettime(^int32(pid)<<3|schedulerClock, &now) != nil {
		return 0
	}
	return time.Duration(now.Nano())
}

// listSessions returns the processes of the host's trees by their leaders, from one look at all
// processes. It also brings marked up to date.
func (m *meterState) listSessions() (sessions map[int][]int, known bool) {
	ours, _ := hostGuard.trees()
	sessions = make(map[int][]int, len(ours))
	outside, someAreNew := make(map[int]int, len(m.outside)), false
	known = eachProcess(func(pid, sid int) {
		if ours[sid] {
			sessions[sid] = append(sessions[sid], pid)
		} else if sid != 0 {
			outside[pid] = sid
			someAreNew = someAreNew || m.outside[pid] != sid
		}
	})
	if !known {
		return nil, false
	}
	m.outside = outside
	if someAreNew {
		ctx, cancel := context.WithTimeout(context.Background(), censusWait)
		defer cancel()
		if marked := hostCensus.detached(ctx); marked != nil {
			m.marked = marked
		} else {
			m.outside = nil // so that it is asked again
		}
	}
	return sessions, true
}

// detachedOf returns the processes that have left a tree's session and will end with it.
// A program that was opened for the user is no part of the tree.
func (m *meterState) detachedOf(t *tree) (pids []int) {
	all := family{}
	for _, pid := range m.marked[t.mark] {
		if running(pid) {
			all[pid] = inspectHelper(pid, t.detached.hasDisplay())
		}
	}
	for pid := range all {
		if all.judge(pid) != usersProgram {
			pids = append(pids, pid)
		}
	}
	return pids
}

// measure takes the tree's present processes, and its memory as last measured.
func (s *gaugeState) measure(pids []int, memory int64) (Usage, error) {
	if err := s.updateMembers(pids); err != nil {
		return Usage{}, err
	}
	usage := Usage{CPU: s.departed, Memory: memory}
	var living []int
	var now footprint
	for pid, p := range s.members {
		usage.CPU += p.cpu()
		now.faults += p.faults
		now.resident += p.resident
		if !p.zombie {
			living = append(living, pid)
		}
	}
	now.processes, usage.Processes = len(living), len(living)
	if !now.differsFrom(s.weighed) {
		return usage, nil
	}
	var err error
	if usage.Memory, err = memoryOf(living); err == nil {
		s.weighed = now
	}
	return usage, err
}

func (s *gaugeState) updateMembers(pids []int) error {
	members := make(map[int]*member, len(pids))
	for _, pid := range pids {
		stat, err := readUsageStat(pid)
		if isGone(err) {
			continue
		} else if err != nil {
			return err
		}
		p := s.members[pid]
		if p == nil || p.birth != stat.birth {
			p = &member{clock: cpuClock(pid)}
		}
		p.usageStat = stat
		members[pid] = p
	}
	for pid, old := range s.members {
		if members[pid] != old && s.members[old.parent] == nil {
			s.departed += old.cpu()
		}
	}
	s.members = members
	return nil
}

// cpu includes the children that the process has waited for.
func (p *member) cpu() time.Duration { return max(p.clock, p.ownCPU) + p.childrenCPU }

// differsFrom overlooks a change of under half a percent. Faults count too,
// since a page that is copied on a write adds nothing to what is resident.
func (f footprint) differsFrom(old footprint) bool {
	distance := func(a, b int64) int64 { return max(a-b, b-a) }
	moved := max(distance(f.resident, old.resident), distance(f.faults, old.faults))
	return f.processes != old.processes || moved > old.resident/256
}
