// Demo starts two MCP servers as child processes, calls their tools, answers a
// question, kills one server and shows that the next call succeeds. It checks
// each step, and exits with status 1 if one does not hold.
//
// The servers are this same program, run with a server's name as its argument.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func main() {
	var err error
	if len(os.Args) > 1 {
		err = serve(os.Args[1])
	} else {
		err = run(newScreen(os.Stdout))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nTHE DEMO FAILED:", err)
		os.Exit(1)
	}
}

func run(out screen) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mcpvisor-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	out.heading("Start two servers, each a child process")
	rt, err := supervisor.MCP().
		WithServers(
			// RetryIdempotent also saves a read-only call that the crash itself cuts off.
			// It keeps its notes in a file, so a restart loses nothing.
			config.Server{Name: "notes", Command: self, Args: []string{"notes"}, Cwd: dir, RetryIdempotent: true, Stateless: true},
			config.Server{Name: "text", Command: self, Args: []string{"text"}},
		).
		RequireAll().
		Spawn(ctx)
	if err != nil {
		return err
	}
	defer rt.Close()
	for _, status := range rt.Statuses() {
		out.status(status)
	}

	d := demo{rt, out}
	for _, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"List their tools", d.list},
		{"Call a tool, and follow its progress", d.progress},
		{"Answer a server's question from the channel", d.question},
		{"Kill a server, and call it at once", d.crash},
		{"Close the runtime", d.close},
	} {
		out.heading(step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	out.heading("Every step held. The code is in examples/demo.")
	return nil
}
