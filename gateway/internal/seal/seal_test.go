package seal

import (
	"errors"
	"testing"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
)

func TestAKeyOfANewerVersionIsLeftAloneAndTextsStillWorkInThisProcess(t *testing.T) {
	const newer = `{"version":2}`
	ctx, store := t.Context(), oauth.NewMemoryStore()
	s := New(store, "", zap.NewNop())
	if err := store.Update(ctx, s.name, func([]byte) []byte { return []byte(newer) }); err != nil {
		t.Fatal(err)
	}
	text := s.Seal(ctx, "alice", []byte("data"))
	if data, err := s.Open(ctx, "alice", text); string(data) != "data" {
		t.Errorf("opened %q, %v", data, err)
	}
	if _, err := s.Open(ctx, "bob", text); err == nil {
		t.Error("another user opened it")
	}
	if stored, _ := store.Load(ctx, s.name); string(stored) != newer {
		t.Errorf("the record is now %s", stored)
	}
}

func TestOnlyItsNamespaceOpensAText(t *testing.T) {
	ctx, store := t.Context(), oauth.NewMemoryStore()
	text := New(store, "a", zap.NewNop()).Seal(ctx, "alice", []byte("data"))
	for namespace, want := range map[string]error{"a": nil, "b": ErrForeign} {
		if _, err := New(store, namespace, zap.NewNop()).Open(ctx, "alice", text); !errors.Is(err, want) {
			t.Errorf("in %s: got %v, want %v", namespace, err, want)
		}
	}
}
