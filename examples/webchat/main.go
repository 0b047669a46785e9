// Webchat is a chat backend for many users, with one page. Each browser is a user,
// with its own instances of the servers, its own questions and its own logins.
//
//	go run ./examples/webchat -config mcp.json               # users call tools themselves
//	export OPENAI_BASE_URL=... OPENAI_API_KEY=...            # any compatible endpoint
//	go run ./examples/webchat -config mcp.json -model NAME
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mcpvisor/mcpvisor/supervisor"
)

// maxAbsence is how long a user is kept after their last page has closed.
const maxAbsence = 30 * time.Minute

func main() {
	file := flag.String("config", "", "the MCP config file")
	name := flag.String("model", "", "a model at $OPENAI_BASE_URL; without one, users call tools themselves")
	port := flag.Int("port", 8080, "the port on 127.0.0.1")
	publicURL := flag.String("url", "", "the address that browsers use, if a reverse proxy is in front")
	flag.Parse()
	if *file == "" {
		fmt.Fprintln(os.Stderr, "usage: webchat -config FILE [-model NAME] [-port N] [-url URL]")
		os.Exit(2)
	}
	m := model{name: *name, url: cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1"), key: os.Getenv("OPENAI_API_KEY")}
	if err := run(*file, m, *port, *publicURL); err != nil {
		log.Fatal(err)
	}
}

func run(file string, m model, port int, publicURL string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	// Whoever reaches the port can run the servers' tools, so it is on loopback only.
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	defer listener.Close()
	site, err := url.Parse(cmp.Or(publicURL, "http://"+listener.Addr().String()))
	if err != nil || site.Host == "" || (site.Path != "" && site.Path != "/") {
		return fmt.Errorf("-url must be like https://chat.example, not %q", publicURL)
	}

	servers := supervisor.MCP().FromJSONFiles(file).WithSlog(slog.Default())
	s, err := newServer(ctx, servers, m, site)
	if err != nil {
		return err
	}
	defer s.close()
	go s.users.sweep(ctx, maxAbsence)

	// There is no WriteTimeout, since an event stream sets a deadline for each write.
	web := &http.Server{Handler: s.handler(), ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { web.Close() })
	fmt.Println("Open", site)
	err = web.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}
