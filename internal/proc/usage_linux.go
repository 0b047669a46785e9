package proc

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is measured in three steps, each far dearer than the last, and each
// taken only if the last shows a change: has any process run, which processes
// are there, and how much memory do they hold?

// marksWait keeps a stranger that is stuck in the kernel from stopping all measuring.
const marksWait = time.Second

type meterState struct {
	// outside has the processes that were in no tree's session at the last search, so that their marks are read once.
	outside map[int]outsider
}

type outsider struct {
	session int
	marks   []mark
}

type gaugeState struct {
	members map[int]*member
	// complete says that no member has run since a search found no new one.
	complete bool
	// departed is the CPU time of processes that have ended with no parent in the tree to inherit it.
	departed time.Duration
	// weighed is the tree as it was when its memory was last added up.
	weighed footprint
}

// member is a process of a tree.
type member struct {
	stat
	clock time.Duration
}

// footprint is what can be had cheaply, and moves whenever a tree's memory does.
type footprint struct {
	processes        int
	resident, faults int64 // in pages
}

func (m *Meter) measure(gauges []*Gauge, search bool) {
	var incomplete []*Gauge
	for _, g := range gauges {
		ran := g.state.readClocks()
		switch {
		case search && (!g.state.complete || g.Err != nil):
			incomplete = append(incomplete, g)
		case ran:
			g.record(g.state.measure(nil, g.Usage.Memory))
		}
	}
	if len(incomplete) == 0 {
		return
	}
	sessions, marked, known := m.state.search()
	for _, g := range incomplete {
		if !known {
			g.record(Usage{}, errNoProcfs)
			continue
		}
		tree := g.process.tree
		found := map[int]bool{}
		for _, pid := range slices.Concat(sessions[tree.pid], tree.helpersAmong(marked[tree.mark])) {
			found[pid] = true
		}
		g.record(g.state.measure(found, g.Usage.Memory))
	}
}

// readClocks reports whether any member has run. One that has not has neither grown nor forked.
func (s *gaugeState) readClocks() (ran bool) {
	for pid, p := range s.members {
		clock := cpuClock(pid)
		ran = ran || clock != p.clock
		p.clock = clock
	}
	s.complete = s.complete && !ran
	return ran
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

// search returns the processes in the sessions of the host's trees, and the marked ones outside them.
//
// It does not ask hostCensus, which decides what is signalled and so reads every stamp and
// mark afresh. A search may come each second, and a stale mark costs it only a wrong figure.
func (m *meterState) search() (sessions map[int][]int, marked map[mark][]int, known bool) {
	ours, _ := hostGuard.trees()
	sessions = make(map[int][]int, len(ours))
	outside := make(map[int]outsider, len(m.outside))
	var unread []int
	known = eachProcess(func(pid, sid int) {
		switch old := m.outside[pid]; {
		case sid == 0: // gone, or the kernel's own
		case ours[sid]:
			sessions[sid] = append(sessions[sid], pid)
		case old.session == sid:
			outside[pid] = old
		default:
			outside[pid] = outsider{session: sid}
			unread = append(unread, pid)
		}
	})
	for i, marks := range marksOfAll(unread) {
		outside[unread[i]] = outsider{outside[unread[i]].session, marks}
	}
	m.outside, marked = outside, map[mark][]int{}
	for pid, o := range outside {
		for _, treeMark := range o.marks {
			marked[treeMark] = append(marked[treeMark], pid)
		}
	}
	return sessions, marked, known
}

// marksOfAll falls back on the stamps, whose reading cannot block.
func marksOfAll(pids []int) [][]mark {
	collect := func(read func(pid int) []mark) (all [][]mark) {
		for _, pid := range pids {
			all = append(all, read(pid))
		}
		return all
	}
	done := make(chan [][]mark, 1)
	go func() { done <- collect(marksOf) }()
	select {
	case all := <-done:
		return all
	case <-time.After(marksWait):
		return collect(func(pid int) []mark { return marksIn(nil, stampOf(pid)) })
	}
}

// helpersAmong returns those of a tree's detached processes that will end with it.
// A program that was opened for the user is no part of the tree. Unlike
// detached.survey it notes nothing, so it is safe while the tree is being stopped.
func (t *tree) helpersAmong(detached []int) (pids []int) {
	all := family{}
	for _, pid := range detached {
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

// measure takes the processes that a search has found, or nil if there was none, and the memory as last measured.
func (s *gaugeState) measure(found map[int]bool, memory int64) (Usage, error) {
	if err := s.updateMembers(found); err != nil {
		return Usage{}, err
	}
	usage := Usage{CPU: s.departed, Memory: memory}
	var living []int
	var now footprint
	for pid, p := range s.members {
		usage.CPU += p.cpu()
		now.faults += p.faults
		now.resident += p.resident
		if !p.isZombie() {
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

func (s *gaugeState) updateMembers(found map[int]bool) error {
	searched := found != nil
	pids := maps.Keys(s.members)
	if searched {
		pids = maps.Keys(found)
	}
	members, complete := map[int]*member{}, searched
	for pid := range pids {
		latest, err := statOf(pid)
		if isGone(err) {
			continue
		} else if err != nil {
			return err
		}
		p := s.members[pid]
		if p == nil || p.birth != latest.birth {
			if !searched {
				continue // the id is a stranger's by now
			}
			p, complete = &member{clock: cpuClock(pid)}, false // it may have forked since the search
		}
		p.stat = latest
		members[pid] = p
	}
	for pid, old := range s.members {
		if members[pid] != old && s.members[old.parent] == nil {
			s.departed += old.cpu()
		}
	}
	s.members, s.complete = members, complete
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
