//go:build interop && unix

package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// balancer runs an nginx of its own with the manual's config.
func balancer(t *testing.T, first, second string) *rig {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address, dir := free.Addr().String(), t.TempDir()
	free.Close()
	manual, err := os.ReadFile("testdata/nginx.conf")
	must(t, err)
	conf := "daemon off; master_process off; pid pid; events {} http { access_log off;\n"
	for _, kind := range words("client_body proxy fastcgi uwsgi scgi") {
		conf += kind + "_temp_path " + kind + ";\n"
	}
	conf += strings.NewReplacer("127.0.0.1:8000", address, "127.0.0.1:8081", first, "127.0.0.1:8082", second).Replace(string(manual)) + "}"
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(conf), 0o600))
	background(t, exec.Command("nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr"))

	r := &rig{url: "http://" + address, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(r.http.CloseIdleConnections)
	eventually(t, "nginx serves", func() bool { return r.dial(t, dialing{token: aliceToken}).greeting.Result != nil })
	return r
}

func TestOneOfTwoReplicasIsKilledUnderLoad(t *testing.T) {
	const callers, callsEach = 8, 150
	binary := buildCLI(t)
	var scripts [2]testserver.Script
	var addresses [2]string
	var replicas [2]*os.Process
	for i := range replicas {
		scripts[i] = script(t, false)
		entry := testserver.Entry("s", scripts[i])
		addresses[i], replicas[i] = newSite(t, binary, func(string) map[string]any {
			return map[string]any{"s": map[string]any{"command": []string{entry.Command}, "env": entry.Env, "stateless": true}}
		}).serveHTTP(t)
	}
	r := balancer(t, addresses[0], addresses[1])

	// Both rounds of a question go to one replica, as all of a user's requests do.
	contains(t, "the answer", r.dial(t, dialing{token: aliceToken}.answering()).ask("s__ask", "").answer(accepted).text(), accepted)
	equal(t, "one replica has both rounds", len(scripts[0].Noted("tools/call")) == 2 || len(scripts[1].Noted("tools/call")) == 2, true)

	// The replica to be killed is the one that has alice's sessions.
	r.dial(t, dialing{legacy: true, token: aliceToken}).call("s__write", `{"key":"probe"}`)
	doomed := len(scripts[1].Noted("write "))

	var succeeded, failed, renewed atomic.Int64
	var done sync.Map
	var load sync.WaitGroup
	for n := range callers {
		c := r.dial(t, dialing{legacy: n%2 == 0, token: aliceToken})
		load.Go(func() {
			for i := range callsEach {
				key := fmt.Sprint(n, "-", i)
				switch reply := c.call("s__write", `{"key":"`+key+`","ms":2}`); {
				case reply.text() == key:
					if done.Store(key, true); succeeded.Add(1) == callers*callsEach/4 {
						_ = replicas[doomed].Kill()
					}
				case reply.status == http.StatusNotFound && c.legacy:
					renewed.Add(1)
					c.session = ""
					c.greet()
				default:
					failed.Add(1)
				}
			}
		})
	}
	load.Wait()
	t.Logf("%d calls succeeded, %d failed, and %d sessions began anew", succeeded.Load(), failed.Load(), renewed.Load())
	// A caller loses its call in flight, and at most one more to the socket of the dying process.
	equal(t, "few calls failed", failed.Load() <= 2*callers, true)
	equal(t, "sessions that began anew", renewed.Load(), callers/2)

	runs := slices.Sorted(slices.Values(append(scripts[0].Noted("write "), scripts[1].Noted("write ")...)))
	equal(t, "calls that ran twice", len(runs)-len(slices.Compact(slices.Clone(runs))), 0)
	for key := range done.Range {
		equal(t, fmt.Sprint(key, " ran"), slices.Contains(runs, key.(string)), true)
	}
}
