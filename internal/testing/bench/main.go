//go:build linux

// Command bench measures mcpvisor beside other MCP clients and gateways, and
// prints the tables of docs/performance.md. It is a module of its own, so that
// the peers stay out of the library's go.mod, and reads Linux's CPU clocks.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"time"
)

var (
	only    = flag.String("only", "", "run the rows whose \"table/row\" matches this `regexp`")
	who     = flag.String("who", "", "run the contenders whose name matches this `regexp`")
	rounds  = flag.Int("rounds", 11, "turns that each contender gets at a workload")
	turn    = flag.Duration("turn", 150*time.Millisecond, "length of a turn")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

// roles are the parts that this binary plays as its own child.
var roles = map[string]func(args []string){
	"canned": serveCannedStdio, "canned-http": serveCannedHTTP, "proxy": serveProxy,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		return
	}
	flag.Parse()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	scratch = must(os.MkdirTemp("", "mcpvisor-bench"))
	defer os.RemoveAll(scratch)

	benchCalls()
	benchGateways()
	benchGatewayRequests()
	benchStart()
	benchSandbox()
	benchDaemon()
	benchScale()
	benchUsers()
	benchView()
	benchGrowth()
}

// scratch is a folder for configs, caches and the CLI's binary.
var scratch string

var self = must(os.Executable())

// table prints Markdown, and its head only once it has a row.
type table struct {
	name, head string
	begun      bool
}

func (t *table) wants(row string) bool {
	return regexp.MustCompile(*only).MatchString(t.name + "/" + row)
}

func (t *table) row(cells ...string) {
	if !t.begun {
		t.begun = true
		fmt.Printf("\n### %s\n\n| %s |\n|", t.name, t.head)
		for range cells {
			fmt.Print(" --- |")
		}
		fmt.Println()
	}
	for _, cell := range cells {
		fmt.Printf("| %s ", cell)
	}
	fmt.Println("|")
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
