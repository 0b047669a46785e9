package proc

import (
	"errors"
	"reflect"
	"syscall"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// checkAttributes refuses all, since the child is created inside its job and not by package syscall.
func checkAttributes(sys *syscall.SysProcAttr) error {
	if !reflect.ValueOf(*sys).IsZero() {
		return errors.New("a SysProcAttr, which is not applied on Windows")
	}
	return nil
}

func accountOf(command) (*sandbox.Account, error) { return nil, nil }
