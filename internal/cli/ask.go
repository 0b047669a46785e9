package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
)

// presetInput returns an input's value from the environment.
func presetInput(in config.Input) (string, error) {
	variable := "MCPVISOR_INPUT_" + regexp.MustCompile(`\W`).ReplaceAllString(strings.ToUpper(in.ID), "_")
	if value, ok := os.LookupEnv(variable); ok {
		return value, nil
	}
	return "", fmt.Errorf("there is no terminal to ask on; set %s", variable)
}

func (a *app) canAsk() bool { return false }

func (a *app) askInput(_ context.Context, in config.Input) (string, error) { return presetInput(in) }
