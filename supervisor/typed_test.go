package supervisor_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func TestATypedCallWithNowhereToDecodeRunsNothing(t *testing.T) {
	bank := supervisortest.NewServer("bank", "pay")
	rt := spawn(t, supervisortest.Connect(supervisor.MCP(), bank))
	for _, out := range []any{struct{}{}, map[string]any{}, (*struct{})(nil), (*string)(nil)} {
		_, err := rt.CallTyped(t.Context(), "bank__pay", nil, out)
		if !errors.Is(err, commands.ErrNotSent) || len(bank.Calls()) > 0 {
			t.Fatalf("with a %T the tool ran %d times: %v", out, len(bank.Calls()), err)
		}
	}
}

func TestATypedCallReadsAWrappedValue(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("a", script(t)))
	call := func(structured string, out any) error {
		_, err := rt.CallTyped(t.Context(), "a__raw", map[string]string{"text": `{"content":[],"structuredContent":` + structured + `}`}, out)
		return err
	}
	var list []int
	if err := call(`{"result":[1,2]}`, &list); err != nil || !reflect.DeepEqual(list, []int{1, 2}) {
		t.Errorf("into a slice: %v, %v", list, err)
	}
	var whole struct{ Result int }
	if err := call(`{"result":3}`, &whole); err != nil || whole.Result != 3 {
		t.Errorf("into a struct: %v, %v", whole, err)
	}
	if err := call(`{"result":{"Result":4}}`, &whole); !errors.Is(err, registry.ErrInvalidOutput) {
		t.Errorf("into a struct with a field of another type: %v", err)
	}
	if err := call(`{"result":[1],"next":2}`, &list); !errors.Is(err, registry.ErrInvalidOutput) {
		t.Errorf("with another member: %v", err)
	}
}
