package supervisor

import (
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/stage"
)

// How entries meet the fakes of package supervisortest. Without those, nothing here changes anything.

// hiddenStage lets supervisortest reach a builder's stage, and adds nothing to the builder's API.
type hiddenStage = hidden.Field[stage.Stage]

func (s *settings) staged() *stage.Stage { return hidden.Of(s) }

// onStage returns servers as they are to run. It reuses the slice.
func (s *sources) onStage(servers []config.Server) []config.Server {
	for i, server := range servers {
		servers[i] = s.staged().Apply(server)
	}
	return servers
}

// withSpareFakes adds an entry for each fake that the builder's sources did not name at
// Spawn, and still do not. A fake that they did name goes when its entry does, as in production.
func (s *sources) withSpareFakes(servers []config.Server) []config.Server {
	unnamed := s.staged().Unnamed(servers)
	s.findSpareFakes.Do(func() {
		s.spareFakes = map[string]config.Server{}
		for _, fake := range unnamed {
			s.spareFakes[fake.Name] = fake
		}
	})
	for _, fake := range unnamed {
		if s.isSpareFake(fake) {
			servers = append(servers, fake)
		}
	}
	return servers
}

// isSpareFake reports whether an entry is only there because a fake has none, and so gives way to an added one.
func (s *sources) isSpareFake(server config.Server) bool {
	spare, found := s.spareFakes[server.Name]
	return found && sameEntry(spare, server)
}
