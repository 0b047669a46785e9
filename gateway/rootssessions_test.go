package gateway

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

func TestTheSessionsForRootsAreBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var rs rootsSessions
		folder := func(n int) []*mcp.Root { return []*mcp.Root{{URI: fmt.Sprint("file:///", n)}} }
		var owners []commands.Owner
		for n := range maxRootsSessions {
			owner, _, _ := rs.ownerFor("u", folder(n))
			owners = append(owners, owner)
		}
		if _, _, err := rs.ownerFor("u", folder(-1)); !errors.Is(err, errTooManyRoots) {
			t.Errorf("one too many: %v", err)
		}
		if owner, _, _ := rs.ownerFor("u", folder(1)); owner != owners[1] {
			t.Errorf("known roots got %v at the limit", owner)
		}

		time.Sleep(rootsSessionIdle)
		if _, displaced, err := rs.ownerFor("u", folder(-1)); err != nil || !slices.Equal(displaced, owners[2:3]) {
			t.Errorf("an hour later, %v made room: %v", displaced, err)
		}
		time.Sleep(rootsSessionLife + time.Second)
		if expired := rs.sweep(); len(expired) != maxRootsSessions-1 || slices.Contains(expired, owners[0]) || len(rs.byUser) > 0 {
			t.Errorf("%d sessions expired, and %d users are left", len(expired), len(rs.byUser))
		}
	})
}
