package registry

import (
	"context"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestOnlyARankedSearchWaitsForTheIndex(t *testing.T) {
	reg, err := New(Config{Policy: AllowRegistered(), Operations: []Operation{{
		Name: "a", Summary: "A.", Handler: func(context.Context, Request) (*commands.Result, error) { return nil, nil },
	}}})
	if err != nil {
		t.Fatal(err)
	}
	reg.catalogue.index.mu.Lock() // as while it is built
	defer reg.catalogue.index.mu.Unlock()
	if _, err := reg.Invoke(t.Context(), "a", nil); err != nil {
		t.Error(err)
	}
	if page, err := reg.Search(t.Context(), Query{}); err != nil || len(page.Hits) != 1 || len(reg.List(t.Context())) != 1 {
		t.Error(page, err)
	}
}
