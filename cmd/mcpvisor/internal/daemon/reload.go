package daemon

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/filewatch"
)

// How a saved config reaches the runtimes and the editors. A shell reads it anew with each command.

// reloadWait bounds the wait for changed servers to finish their calls. The change holds all the same.
const reloadWait = time.Second

// watch reloads whenever some files have been saved, until ctx ends.
func (c *served) watch(ctx context.Context, files *filewatch.Files) {
	c.background.Go(func() { files.Watch(ctx, zap.NewNop(), func() { c.reload(nil) }) })
}

// reload reads the config again for everybody. newcomer is nil, or the reading of a client that is about to join.
func (c *served) reload(newcomer *reading) {
	c.reloading.Lock()
	defer c.reloading.Unlock()
	fresh := c.readAgain(c.readingsInUse())
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.deployments {
		d.apply(fresh, newcomer)
	}
}

func (c *served) readingsInUse() map[*reading]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[*reading]bool{}
	for _, d := range c.deployments {
		for _, r := range d.allReadings() {
			all[r] = true
		}
	}
	return all
}

// allReadings returns the deployment's own, and then those of its editors.
func (d *deployment) allReadings() []*reading {
	all := slices.Clone(d.readings)
	for e := range d.editors {
		all = append(all, e.reading)
	}
	return all
}

// readAgain returns the successor of each reading that has one. It holds no lock, since it waits for saves to end.
func (c *served) readAgain(readings map[*reading]bool) map[*reading]*reading {
	fresh := map[*reading]*reading{}
	var failure error
	var mu sync.Mutex
	var reads sync.WaitGroup
	for old := range readings {
		reads.Go(func() {
			r, err := c.opts.read(c.life, old.workspace, old.files)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failure = err
			} else {
				fresh[old] = r
			}
		})
	}
	reads.Wait()
	if failure != nil && c.life.Err() == nil {
		c.opts.Log.Error("the changed config is not in force, or not for every client", zap.Error(failure))
	}
	return fresh
}

// apply puts fresh readings in force. If none of the deployment's could be read, nothing changes.
func (d *deployment) apply(fresh map[*reading]*reading, newcomer *reading) {
	var candidates []*reading
	for _, old := range d.allReadings() {
		if r := fresh[old]; r != nil {
			candidates = append(candidates, r)
		}
	}
	if len(candidates) == 0 {
		return
	}
	// The runtime keeps its proxies and logins, whoever's reading now comes first.
	first := *candidates[0]
	first.remote = d.first().remote
	candidates[0] = &first
	if newcomer != nil {
		candidates = append(candidates, newcomer)
	}
	readings, entries := pickEntries(candidates)
	d.setReadings(readings)

	// Editors come first, so that none ever reaches a new server with another's variables.
	for _, e := range slices.Collect(maps.Keys(d.editors)) {
		if !d.applyToEditor(e, fresh[e.reading]) {
			d.dismiss(e, false) // it finds another deployment by itself
		}
	}
	log := d.config.opts.Log
	wait, cancel := context.WithTimeout(d.life, reloadWait)
	defer cancel()
	if _, err := d.rt.SetServers(wait, entries...); err != nil && wait.Err() == nil {
		log.Error("not all of the changed config is in force", zap.Error(err))
	}
	if d.gateway == nil {
		return
	}
	err := d.first().gatewayErr
	if err == nil {
		err = d.gateway.Reconfigure(d.first().gateway)
	}
	if err != nil {
		log.Error("the gateway keeps its previous profiles and limits", zap.Error(err))
	}
}

// pickEntries takes each entry from the first candidate that could read it, and returns the candidates that it has used.
func pickEntries(candidates []*reading) (used []*reading, entries []config.Server) {
	first := candidates[0]
	used, entries = []*reading{first}, slices.Clone(first.servers)
	for _, r := range candidates[1:] {
		if !r.fitsWith(first) {
			continue
		}
		isUsed := false
		for i, entry := range entries {
			if entry.Validate() != nil && r.servers[i].Validate() == nil {
				entries[i], isUsed = r.servers[i], true
			}
		}
		if isUsed {
			used = append(used, r)
		}
	}
	return used, entries
}

// gainsFrom reports whether r has read an entry that the deployment could not.
func (d *deployment) gainsFrom(r *reading) bool {
	if !slices.ContainsFunc(d.first().servers, func(s config.Server) bool { return s.Validate() != nil }) {
		return false
	}
	used, _ := pickEntries(append(slices.Clone(d.readings), r))
	return slices.Contains(used, r)
}

func (d *deployment) setReadings(readings []*reading) {
	d.stopWatching()
	watching, stop := context.WithCancel(d.life)
	d.readings, d.stopWatching = readings, stop
	for _, r := range readings {
		d.config.watch(watching, r.files)
	}
}

// applyToEditor takes the editor's fresh reading, or nil if it has none.
func (d *deployment) applyToEditor(e *editorMember, r *reading) (stillFits bool) {
	if r == nil {
		return e.reading.fitsWith(d.first())
	}
	if !r.fitsWith(d.first()) {
		return false
	}
	e.reading = r
	// A slip in an entry does not stop a server that runs.
	isSlip := func(s config.Server) bool { return e.runnable[s.Name] && !s.Forbidden && s.Validate() != nil }
	return e.use(d.life, slices.DeleteFunc(slices.Clone(r.servers), isSlip)) == nil
}
