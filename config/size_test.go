package config_test

import (
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
)

func TestLimitsOnATree(t *testing.T) {
	read := func(entry string) config.Server {
		servers, err := config.Parse([]byte(`{"mcpServers":{"s":{` + entry + `}}}`))
		if err != nil {
			t.Fatal(err)
		}
		return servers[0]
	}
	for written, want := range map[string]int64{
		`"512MiB"`: 512 << 20, `"1.5 GiB"`: 3 << 29, `"2GB"`: 2e9, `"512m"`: 512 << 20, `"1Gi"`: 1 << 30, `2097152`: 2 << 20,
	} {
		s := read(`"command":"x","limits":{"memory":` + written + `}`)
		if err := s.Validate(); err != nil || s.Limits.Memory != want {
			t.Errorf("%s is %d, %v", written, s.Limits.Memory, err)
		}
	}
	for entry, want := range map[string]string{
		`"command":"x","limits":{"memory":512}`:              "give it a unit",
		`"command":"x","limits":{"memory":"-1GiB"}`:          "at least 1 MiB",
		`"command":"x","limits":{"memory":"big"}`:            "must be a size",
		`"command":"x","limits":{"memory":"5bb"}`:            "must be a size",
		`"command":"x","limits":{"memory":"1e30TiB"}`:        "must be a size",
		`"command":"x","limits":{"processes":-1}`:            "must not be negative",
		`"url":"http://localhost","limits":{"memory":"1GB"}`: `needs a "command"`,
		`"url":"http://localhost","limits":{"processes":1}`:  `needs a "command"`,
	} {
		if err := read(entry).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
