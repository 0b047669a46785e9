package supervisor_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
)

// The rules on instances, judged by what the servers and the callers have seen.

// conversation is a session from its first command to its End.
type conversation struct {
	commands.Owner
	number int
}

// sighting is what a server knows of one of its instances. The world's lock guards it.
type sighting struct {
	shared, stateless bool // as its entry said when it started
	visits            []*order
	writes            []*order
}

func (s *sighting) exclusive() bool { return !s.shared && !s.stateless }

// visit notes that a call has reached an instance, with these secrets of its user's.
func (w *world) visit(o *order, at *sighting, secrets ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.exclusive() && len(at.visits) > 0 && at.visits[0].by.User != o.by.User {
		w.breachLocked("%v reached the instance of %v", o, at.visits[0])
	}
	at.visits, o.reached = append(at.visits, o), at

	for _, secret := range secrets {
		if secret == "" || at.shared {
			continue
		}
		if first := w.secrets[secret]; first == nil {
			w.secrets[secret] = o
		} else if first.by.User != o.by.User {
			w.breachLocked("%v came with %q, as %v did", o, secret, first)
		}
	}
}

// noteRun counts a run of a call's tool.
func (w *world) noteRun(o *order, at *sighting) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o.runs++
	if !o.isWrite() || at.stateless {
		return
	}
	if at.exclusive() && len(at.writes) > 0 && at.writes[0].by != o.by {
		w.breachLocked("%v wrote to the instance of %v", o, at.writes[0])
	}
	at.writes, w.writes = append(at.writes, o), append(w.writes, o)
}

// noteResult notes what a call's result could show, at the last moment at which its tool could look.
func (w *world) noteResult(o *order, at *sighting, root string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o.foreign = ""
	if at.exclusive() && len(at.writes) > 0 && at.writes[0].by != o.by {
		o.foreign = "the write of " + at.writes[0].String()
	}
	if root != "" && root != rootOf(commands.Owner{}) && root != rootOf(o.by.Owner) {
		o.foreign = "the root " + root
	}
}

func rootOf(owner commands.Owner) string { return "file:///root/" + owner.User + "-" + owner.Session }
func uriOf(user string) string           { return "test://of/user-" + user }

// checkListings finds a tool that one session's write has brought in the listing of another.
func (w *world) checkListings(t *rapid.T) {
	for _, owner := range w.owners {
		for _, tool := range w.view(owner).Tools() {
			key, unlocked := strings.CutPrefix(tool.OriginalName, unlockedPrefix)
			if o := w.byKey[key]; unlocked && o.reached.exclusive() && o.by.Owner != owner {
				t.Fatalf("%+v is shown the tool that %v has brought", owner, o)
			}
		}
	}
}

// checkAtRest holds once the runtime has come to rest.
func (w *world) checkAtRest(t *rapid.T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range w.orders {
		if !o.answered() {
			o.openUntil = len(w.orders)
		}
	}
	w.checkLossesAreTold(t)
	w.checkRefusalsHaveALoss(t)
	w.checkLimits(t)
	if wrong := w.rt.MiscountedListings(); wrong > 0 {
		t.Fatalf("%d listings are miscounted", wrong)
	}
}

func (o *order) sameJob(other *order) bool { return o.by == other.by && o.server == other.server }
func (o *order) tellsOfLoss() bool         { return o.answered() && errors.Is(o.err, commands.ErrStateLost) }

// story lists the calls of one session to one server. A failure may not repeat, so it has to explain itself.
func (w *world) story(of *order) (lines string) {
	for _, o := range w.orders {
		if o.sameJob(of) {
			lines += fmt.Sprintf("\n%s %s: ran %d times on %p, answered between %d and %d: %v", o.key, o.tool, o.runs, o.reached, o.openUntil, o.answeredBefore, o.err)
		}
	}
	return lines
}

// checkLossesAreTold wants an ErrStateLost between two writes of a session to different instances.
func (w *world) checkLossesAreTold(t *rapid.T) {
	for i, write := range w.writes {
		var previous *order
		for _, o := range w.writes[:i] {
			if o.sameJob(write) {
				previous = o
			}
		}
		if previous == nil || previous.reached == write.reached || w.mayIdle[write.server] {
			continue
		}
		if write.number < previous.number { // it has ended on an old HTTP session that was left to finish
			write, previous = previous, write
		}
		told := slices.ContainsFunc(w.orders[:write.number], func(o *order) bool {
			return o.sameJob(write) && o.tellsOfLoss() && o.answeredBefore > previous.number && o.openUntil <= write.number
		})
		if !told {
			t.Fatalf("%v ran on another instance than %v, unannounced:%s", write, previous, w.story(write))
		}
	}
}

// checkRefusalsHaveALoss wants, for each refusal, a write that is lost and that its caller had not been told of.
func (w *world) checkRefusalsHaveALoss(t *rapid.T) {
	for _, refused := range w.orders {
		if !refused.tellsOfLoss() || !errors.Is(refused.err, commands.ErrNotSent) {
			continue
		}
		lost := false
		for _, o := range w.orders[:refused.answeredBefore] { // over HTTP, a later call can overtake it
			switch {
			case o == refused || !o.sameJob(refused) || !o.isWrite():
			case o.tellsOfLoss() && o.heard && o.answeredBefore <= refused.number:
				lost = false
			case o.answered() && errors.Is(o.err, commands.ErrNotSent):
			case o.reached == nil: // nobody can know that it did not arrive
				lost = true
			case !o.reached.stateless:
				lost = lost || !slices.ContainsFunc(o.reached.visits, func(later *order) bool { return later.number >= refused.answeredBefore })
			}
		}
		if !lost || !refused.isWrite() {
			t.Fatalf("%v was refused, though nothing more was lost:%s", refused, w.story(refused))
		}
	}
}

// checkLimits counts the in-memory instances, less those that may be finishing their last calls.
func (w *world) checkLimits(t *rapid.T) {
	total, byUser := map[string]int{}, map[[2]string]int{}
	for _, in := range w.instances {
		if in.life.Err() != nil || in.hung.Load() || slices.ContainsFunc(in.visits, func(o *order) bool { return !o.answered() }) {
			continue
		}
		total[in.name]++
		if total[in.name] > w.limits.TotalInstances {
			t.Fatalf("server %q has more than %d instances", in.name, w.limits.TotalInstances)
		}
		if in.exclusive() && len(in.visits) > 0 {
			key := [2]string{in.name, in.visits[0].by.User}
			byUser[key]++
			if byUser[key] > w.limits.Instances {
				t.Fatalf("%q has more than %d instances", key, w.limits.Instances)
			}
		}
	}
}

// wantIdleInstancesGone holds after more than 30 minutes with no command.
func (w *world) wantIdleInstancesGone(t *rapid.T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, in := range w.instances {
		if in.life.Err() != nil || !in.exclusive() || len(in.writes) == 0 {
			continue
		}
		if writer := in.writes[0].by.Owner; writer != (commands.Owner{}) && !w.mayStay[writer] {
			t.Fatalf("the instance of %v outlasts its idle time", in.writes[0])
		}
	}
}
