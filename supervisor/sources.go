package supervisor

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/filewatch"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// sources reads config the way that the host asked for.
type sources struct {
	*settings
	// reading is held from reading config until the result is in the manager's
	// mail, so that an older reading never follows a newer.
	reading chan struct{}
	files   filewatch.Files // those of the builder's sources, and what they include

	answers sync.Map // of strings, by input id: a reload must not ask again

	findSpareFakes sync.Once
	spareFakes     map[string]config.Server // see [sources.withSpareFakes]
}

func newSources(s *settings) *sources {
	return &sources{settings: s, reading: make(chan struct{}, 1)}
}

// load reads the builder's sources, after any save that is in progress.
func (s *sources) load(ctx context.Context) ([]config.Server, error) {
	return guard.Call(ctx, s.log, "reading config", func() (servers []config.Server, err error) {
		err = s.files.Read(ctx, func(onRead func(string)) error {
			loader := s.loader()
			loader.OnRead = onRead
			servers, err = loader.Load(s.sources...)
			return err
		})
		if err != nil {
			return nil, err
		}
		return s.withSpareFakes(s.onStage(servers)), nil
	})
}

// loadValues returns checked copies of servers that were given in Go.
func (s *sources) loadValues(ctx context.Context, servers []config.Server) ([]config.Server, error) {
	return guard.Call(ctx, s.log, "reading config", func() ([]config.Server, error) {
		loaded, err := s.loader().Load(servers)
		return s.onStage(loaded), err
	})
}

func (s *sources) loader() config.Loader {
	loader := config.Loader{Env: s.env, InMemory: slices.Sorted(maps.Keys(s.inProcess))}
	if s.input != nil {
		loader.Input = s.answer
	}
	return loader
}

func (s *sources) answer(in config.Input) (string, error) {
	if answer, ok := s.answers.Load(in.ID); ok {
		return answer.(string), nil
	}
	answer, err := s.input(in)
	if err == nil {
		s.answers.Store(in.ID, answer)
	}
	return answer, err
}

// one returns a checked copy of a single entry, without any I/O.
func (s *sources) one(server config.Server) (config.Server, error) {
	var loader config.Loader
	if _, registered := s.inProcess[server.Name]; registered {
		loader.InMemory = []string{server.Name}
	}
	servers, err := loader.Load(server)
	if err != nil {
		return server, err
	}
	servers = s.onStage(servers)
	if servers[0].Disabled {
		return servers[0], nil
	}
	return servers[0], servers[0].Validate()
}
