//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os/exec"

	"github.com/mcpvisor/mcpvisor/supervisor"
)

// benchFloor sets the small stdio call with one caller beside the least that it can cost.
func benchFloor() {
	t := table{name: "Floor", head: "transport, size, callers | bare pipe | Call | Call over bare pipe"}
	w := workload{"stdio", canned{bytes: 64}, 0, 1}
	if !t.wants(w.String()) {
		return
	}
	rt := spawn(supervisor.MCP().WithServers(w.server.entry("s")))
	r := race(w.callers, *turn, viaBarePipe(w.server), newJob(0, w.server.bytes).viaCall("Call", rt))
	t.row(w.String(), r.time("bare pipe"), r.time("Call"), fmt.Sprintf("%.2fx", r.over("Call", "bare pipe", seconds)))
}

// viaBarePipe writes a ready-made request to a child process and reads a line back, parsing nothing.
func viaBarePipe(server canned) contender {
	cmd := exec.Command(self, server.args("canned")...)
	stdin, stdout := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	request := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"path":"src/main.go"}}}` + "\n")
	call := func() {
		must(stdin.Write(request))
		must(stdout.ReadSlice('\n'))
	}
	stop := func() {
		stdin.Close()
		_ = cmd.Wait()
	}
	return contender{name: "bare pipe", call: call, stop: stop}
}
