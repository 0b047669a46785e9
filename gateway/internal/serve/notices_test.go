package serve

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func TestAFloodOfNoticesIsBoundedAndHidesNoChangeOfAList(t *testing.T) {
	accounts := access.NewAccounts()
	accounts.SetLimits(access.Limits{MaxBytes: 1 << 20, MaxCallerBytes: 1 << 20})
	notices := NewNotices(accounts.Open("caller"))
	var want []Notice
	for i := range 2 * maxNotices {
		update := Notice{Method: wire.ResourceUpdated, URI: strconv.Itoa(i)}
		notices.Put(update)
		notices.Put(update)
		want = append(want, update)
	}
	notices.Put(Notice{Method: wire.ToolsChanged})
	want = append(want[:maxNotices], Notice{Method: wire.ToolsChanged})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	notices.Deliver(ended, func(Notice) error { return ErrGone }) // a broken stream loses none
	var got []Notice
	notices.Deliver(ended, func(n Notice) error {
		got = append(got, n)
		return nil
	})
	if !slices.Equal(got, want) {
		t.Errorf("got %d notices, which end with %v; want %d", len(got), got[len(got)-1], len(want))
	}
	if held := accounts.Bytes(); held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}
