//go:build interop && unix

package main

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"
)

// The scenarios are in testdata/browser.js, on the Playwright that the interop packages bring.
func TestInABrowser(t *testing.T) {
	packages := os.Getenv("MCPVISOR_NPM_DIR")
	if packages == "" {
		t.Fatal("set MCPVISOR_NPM_DIR to the folder that holds node_modules, or run make interop")
	}
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	for scenario, m := range map[string]model{"twoUsers": {}, "form": {}, "login": {}, "markup": {}, "model": scriptedModel(t)} {
		t.Run(scenario, func(t *testing.T) {
			c := startChat(t, m)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			node := exec.CommandContext(ctx, "node", "testdata/browser.js", scenario)
			node.Env = append(os.Environ(), "NODE_PATH="+packages+"/node_modules", "HOME="+t.TempDir(),
				"CHROMIUM="+chromium, "SITE="+c.site.String(), "MARKUP="+markup)
			node.WaitDelay = time.Second
			if out, err := node.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
