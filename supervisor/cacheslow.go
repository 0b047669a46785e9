package supervisor

import (
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/atomicfile"
)

// The cache's marks on servers that did not list in time. A mark is a file named after the entry.

const slowMark = `{"version":1}`

func (c *cache) slowPath(s config.Server) string {
	key := cacheKey{Name: s.Name, Command: s.Command, Args: s.Args, Cwd: s.Cwd, URL: s.URL}
	return filepath.Join(c.cacheDir, "slow-"+key.digest()+".json")
}

func (c *cache) wasSlow(s config.Server) bool {
	if !c.wants(s) {
		return false
	}
	_, err := os.Stat(c.slowPath(s))
	return err == nil
}

func (c *cache) noteSlow(s config.Server) {
	if !c.wants(s) {
		return
	}
	if err := atomicfile.Write(c.slowPath(s), []byte(slowMark)); err != nil {
		c.log.Warn("the cache could not be written", zap.String("server", s.Name), zap.Error(err))
	}
}

// forgetSlow follows a listing.
func (at *attempt) forgetSlow() {
	e, cache := at.actor.row.entry, at.actor.rt.cache
	e.slow.Store(false)
	if cache.wants(*at.written) {
		_ = os.Remove(cache.slowPath(*at.written)) // there usually is none
	}
}
