package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func TestTypedFollowsATypesOwnEncoding(t *testing.T) {
	type lease struct {
		Host  netip.Addr     `json:"host"`
		Via   *netip.Addr    `json:"via"`
		Nets  []netip.Prefix `json:"nets"`
		Bytes *big.Int       `json:"bytes"`
		Until time.Time      `json:"until"`
	}
	echo := registry.Typed(registry.Operation{Name: "echo", Summary: "Echo."},
		func(_ context.Context, _ registry.Request, in lease) (lease, error) { return in, nil })
	const rest = `"via":null,"nets":["192.0.2.0/24"],"bytes":18446744073709551617,"until":"2026-01-02T03:04:05Z"}`
	args := `{"host":"192.0.2.1",` + rest
	if res, err := echo.Call(t.Context(), json.RawMessage(args)); err != nil || string(res.Structured()) != args {
		t.Errorf("got %v, %v", res, err)
	}
	if _, err := echo.Call(t.Context(), json.RawMessage(`{"host":{},`+rest)); !errors.Is(err, commands.ErrInvalidArguments) {
		t.Errorf("an object for an address gave %v", err)
	}
}

func TestTypedReturnsANilMapAsAnEmptyOne(t *testing.T) {
	count := registry.Typed(registry.Operation{Name: "count", Summary: "Count."},
		func(context.Context, registry.Request, struct{}) (map[string]int, error) { return nil, nil })
	if res, err := count.Call(t.Context(), nil); err != nil || string(res.Structured()) != "{}" {
		t.Errorf("got %v, %v", res, err)
	}
}
