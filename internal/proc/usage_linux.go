package proc

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is measured in three steps, each far dearer than the last, and each
// taken only if the last shows a change: has any process run, which processes
// are there, and how much memory do they hold?

var errNoProcfs = errors.New("/proc cannot be read, or is that of another PID namespace")

type meterState struct {
	// parents has, for each session, the session of the process that started it, or 0.
	// It is noted when a session is first seen, and so outlasts that process.
	parents map[int]int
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
	changed := map[int]*Gauge{}
	for _, g := range gauges {
		if g.state.readClocks() || g.Err != nil {
			changed[g.process.PID()] = g
		}
	}
	if len(changed) == 0 {
		return
	}
	trees, known := m.state.listTrees(changed)
	for leader, g := range changed {
		if known {
			g.record(g.state.measure(trees[leader], g.Usage.Memory))
		} else {
			g.record(Usage{}, errNoProcfs)
		}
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

// listTrees returns the processes of trees, by their leaders, from one look at all processes.
func (m *meterState) listTrees(wanted map[int]*Gauge) (trees map[int][]int, known bool) {
	sessions := make(map[int][]int, len(m.parents))
	if !eachProcess(func(pid, sid int) { sessions[sid] = append(sessions[sid], pid) }) {
		return nil, false
	}
	delete(sessions, 0)
	parents := make(map[int]int, len(sessions))
	for sid, pids := range sessions {
		parent, seen := m.parents[sid]
		if !seen {
			stat, _ := readUsageStat(pids[0])
			parent = sessionOf(max(stat.parent, 1))
		}
		parents[sid] = parent
	}
	m.parents = parents

	trees = make(map[int][]int, len(wanted))
	for sid, pids := range sessions {
		const maxDepth = 8 // reused ids can make a circle
		for depth := 0; wanted[sid] == nil && sid != 0 && depth < maxDepth; depth++ {
			sid = parents[sid]
		}
		if wanted[sid] != nil {
			trees[sid] = append(trees[sid], pids...)
		}
	}
	return trees, true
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
