//go:build unix

package gateway_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway"
)

const benchCallers = 32

// BenchmarkCall has 32 callers call a child process, with a profile and an audit
// file. cpu-ns/op is this process's: the gateway, the runtime and callers that parse nothing.
func BenchmarkCall(b *testing.B) {
	for _, d := range []dialing{{}, {legacy: true}, {stdio: true}, {legacy: true, stdio: true}} {
		for _, size := range []int{64, 16 << 10} {
			b.Run(fmt.Sprintf("%v/%d", d, size), func(b *testing.B) {
				cfg := guarded(gateway.Profile{Servers: words("s"), Tools: words("s__big")})
				cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Local: true, Profile: "alice"})
				cfg.Audit = &gateway.Audit{File: filepath.Join(b.TempDir(), "audit")}
				d.token, d.capabilities = aliceToken, `{"elicitation":{"form":{}}}`
				load := benchHTTP
				if d.stdio {
					load = benchStdio
				}
				server := scripted("s")
				server.Stateless = true // so that all sessions share one process
				run := load(b, serve(b, cfg, server), d, size)
				b.ReportAllocs()
				b.ResetTimer()
				before := cpuTime()
				run()
				b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchBody(c *client, id string, size int) string {
	return c.body(id, "tools/call", calling("s__big", `{"bytes":`+strconv.Itoa(size)+`}`), `"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}`)
}

func checkReply(b *testing.B, reply []byte, size int) {
	if len(reply) < size || !bytes.Contains(reply[:min(len(reply), 256)], []byte(`"text":"xxxx`)) {
		b.Errorf("the reply is %.200s", reply)
	}
}

func benchHTTP(b *testing.B, r *rig, d dialing, size int) (run func()) {
	var left atomic.Int64
	left.Store(int64(b.N))
	var callers []func()
	for range benchCallers {
		c := r.dial(b, d)
		var request bytes.Buffer
		must(b, c.request(b.Context(), "POST", benchBody(c, "7", size)).Write(&request))
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		must(b, err)
		b.Cleanup(func() { conn.Close() })
		in := bufio.NewReaderSize(conn, 64<<10)
		callers = append(callers, func() {
			for left.Add(-1) >= 0 && !b.Failed() {
				_, _ = conn.Write(request.Bytes())
				length := 0
				for line, _ := in.ReadSlice('\n'); len(line) > len("\r\n"); line, _ = in.ReadSlice('\n') {
					if value, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
						length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
					}
				}
				reply, _ := in.Peek(length)
				checkReply(b, reply, size)
				_, _ = in.Discard(length)
			}
		})
	}
	return func() {
		var all sync.WaitGroup
		for _, caller := range callers {
			all.Go(caller)
		}
		all.Wait()
	}
}

func benchStdio(b *testing.B, r *rig, d dialing, size int) (run func()) {
	in, stdin, err := os.Pipe()
	must(b, err)
	stdout, out, err := os.Pipe()
	must(b, err)
	served := make(chan error, 1)
	go func() { served <- r.ServeStdio(b.Context(), in, out) }()
	b.Cleanup(func() {
		must(b, <-served)
		for _, file := range []*os.File{in, stdin, stdout, out} {
			file.Close()
		}
	})
	c, replies := &client{dialing: d}, bufio.NewReaderSize(stdout, 256<<10)
	if d.legacy {
		_, _ = io.WriteString(stdin, c.body("0", "initialize", `"protocolVersion":"2025-11-25","capabilities":`+d.capabilities)+"\n")
		_, _ = replies.ReadSlice('\n')
	}
	head, tail, _ := strings.Cut(benchBody(c, "ID", size)+"\n", "ID")
	return func() {
		var batch []byte
		for sent, done := 0, 0; done < b.N && !b.Failed(); done++ {
			for ; sent < b.N && sent-done < benchCallers; sent++ {
				batch = append(strconv.AppendInt(append(batch, head...), int64(sent+1), 10), tail...)
			}
			if waiting, _ := replies.Peek(replies.Buffered()); len(batch) > 0 && bytes.IndexByte(waiting, '\n') < 0 {
				_, _ = stdin.Write(batch)
				batch = batch[:0]
			}
			reply, _ := replies.ReadSlice('\n')
			checkReply(b, reply, size)
		}
	}
}
