//go:build interop && unix

package interop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	scripts = "testdata/differential/"
	// serverName is the compared server's name in the gateway's config.
	serverName = "upstream"
)

// sdkClient is a client of one of the TypeScript SDKs.
type sdkClient struct {
	name   string
	sdk    int
	modern bool
}

var sdkClients = []sdkClient{{"SDK 1", 1, false}, {"SDK 2", 2, false}, {"SDK 2 modern", 2, true}}

// path is a way to a server through the gateway.
type path struct {
	name string
	http bool
	// alone says that the server is served under its own names.
	alone bool
}

var (
	allPaths = []path{{"stdio", false, false}, {"HTTP alone", true, true}, {"stdio alone", false, true}, {"HTTP", true, false}}
	// twoPaths have both transports and both kinds of names between them.
	twoPaths = allPaths[:2]
)

// scenario is a server, and what scenarios.mjs does with it under that name.
type scenario struct {
	name string
	// args are Node's.
	args  []string
	paths []path
	// modern says that the server speaks 2026-07-28. With any other, a modern
	// client cannot connect directly, and is compared with a legacy one that does.
	modern bool
}

func scenarios() []scenario {
	everything := []string{npmProgram("mcp-server-everything")}
	return []scenario{
		{"everything", everything, allPaths, false},
		{"everything, no capabilities", everything, twoPaths, false},
		{"filesystem", []string{npmProgram("mcp-server-filesystem")}, twoPaths, false},
		{"app", []string{npmProgram("mcp-server-basic-vanillajs"), "--stdio"}, twoPaths, false},
		{"modern app", []string{must(filepath.Abs(scripts + "modern-app.mjs"))}, twoPaths, true},
	}
}

// comparison is one client's run of one scenario over one path.
type comparison struct {
	client   sdkClient
	scenario scenario
	path     path
}

// TestTheGatewayIsTransparent compares what real clients and servers see of each other, directly and through the gateway.
func TestTheGatewayIsTransparent(t *testing.T) {
	var seen sync.Map // the known differences that occurred
	var planned, compared atomic.Int32

	// The clients mostly wait, so they run at once however few CPUs t.Parallel would allow for.
	var clients sync.WaitGroup
	for _, client := range sdkClients {
		clients.Go(func() {
			for _, s := range scenarios() {
				if s.modern && !client.modern {
					continue
				}
				planned.Add(1)
				t.Run(client.name+"/"+s.name, func(t *testing.T) {
					direct, through := play(t, client, s)
					for i, p := range s.paths {
						for _, m := range mismatches(direct, through[i]) {
							if known := explain(comparison{client, s, p}, m); known != nil {
								seen.Store(known, true)
							} else {
								t.Errorf("%s: %s", p.name, m)
							}
						}
					}
					compared.Add(1)
				})
			}
		})
	}
	clients.Wait()

	if compared.Load() < planned.Load() { // -run chose some, or one broke off
		return
	}
	for i, known := range differences {
		if _, occurred := seen.Load(&differences[i]); !occurred && !known.byChance {
			t.Errorf("%q no longer occurs: remove it from the list and from the manual", known.title)
		}
	}
}

// plan is the argument of main.mjs.
type plan struct {
	Scenario string `json:"scenario"`
	SDK      int    `json:"sdk"`
	// Modern leaves out the steps that protocol 2026-07-28 does not have, on all routes.
	Modern bool    `json:"modern"`
	Routes []route `json:"routes"`
}

// route tells a client how to reach its server: by a command, or at a URL.
type route struct {
	entry
	URL    string `json:"url,omitempty"`
	Direct bool   `json:"direct"`
	Modern bool   `json:"modern"`
	Prefix string `json:"prefix"`
	// Folder is this route's own, and has the empty folders "first" and "second".
	Folder string `json:"folder"`
	// TapFile gets all that the server reads.
	TapFile string `json:"tapFile"`
}

// play returns the direct transcript, and one for each of the scenario's paths.
func play(t *testing.T, client sdkClient, s scenario) (direct transcript, through []transcript) {
	routes := []route{directRoute(t, s)}
	for _, p := range s.paths {
		r := gatewayRoute(t, s, p)
		r.Modern = client.modern
		routes = append(routes, r)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", scripts+"main.mjs", string(must(json.Marshal(plan{s.name, client.sdk, client.modern, routes}))))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "MCPVISOR_NPM_DIR=" + os.Getenv("MCPVISOR_NPM_DIR")}
	cmd.WaitDelay = time.Second
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("the client: %v\n%s", err, &stderr)
	}

	var printed []json.RawMessage
	check(t, json.Unmarshal(out, &printed))
	for i, r := range routes[1:] {
		through = append(through, parseTranscript(printed[i+1], r.Folder))
	}
	return parseTranscript(printed[0], routes[0].Folder), through
}

func directRoute(t *testing.T, s scenario) route {
	dir := folder(t, "route")
	check(t, os.Mkdir(filepath.Join(dir, "first"), 0o700))
	check(t, os.Mkdir(filepath.Join(dir, "second"), 0o700))
	tap := filepath.Join(dir, "tap")
	check(t, os.WriteFile(tap, nil, 0o600))
	server := entry{
		Command: "node",
		Args:    append([]string{"--require", must(filepath.Abs(scripts + "tap.cjs"))}, s.args...),
		Env:     map[string]string{"HOME": dir, "TAP_FILE": tap, "MCPVISOR_NPM_DIR": os.Getenv("MCPVISOR_NPM_DIR"), "GREETING": "from the config"},
	}
	return route{entry: server, Direct: true, Modern: s.modern, Folder: dir, TapFile: tap}
}

func gatewayRoute(t *testing.T, s scenario, p path) route {
	r := directRoute(t, s)
	r.Direct = false
	if !p.alone {
		r.Prefix = serverName + "__"
	}
	config := must(json.Marshal(map[string]any{
		"mcpServers": map[string]entry{serverName: r.entry},
		"gateway":    map[string]string{"startWait": patience.String()}, // A busy machine starts servers slowly.
	}))

	if p.http {
		r.entry = entry{}
		r.URL = serve(t, config)
		if p.alone {
			r.URL = fmt.Sprintf("%s/%s", r.URL, serverName)
		}
		return r
	}
	file := filepath.Join(r.Folder, "mcp.json")
	check(t, os.WriteFile(file, config, 0o600))
	r.entry = entry{Command: cli, Args: []string{"serve", "-c", file}, Env: map[string]string{"HOME": r.Folder}}
	if p.alone {
		r.Args = append(r.Args, "--server", serverName)
	}
	return r
}
