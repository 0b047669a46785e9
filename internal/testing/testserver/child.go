package testserver

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Main plays a server and exits, if this process was started from an [Entry].
func Main() {
	encoded, ok := os.LookupEnv(scriptVariable)
	if !ok {
		return
	}
	var s Script
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		panic(err)
	}
	s.play()
	os.Exit(0)
}

func (s Script) play() {
	if s.has(Stubborn) {
		signal.Ignore(syscall.SIGTERM)
	}
	s.note(fmt.Sprint("start ", os.Getpid()))
	if s.has(FailsTwice) && len(s.Noted("start ")) <= 2 {
		fmt.Fprintln(os.Stderr, "cannot open the database")
		os.Exit(7)
	}
	if s.has(Helper) {
		s.startHelper()
	}
	time.Sleep(s.StartDelay)
	switch {
	case s.has(HangsAtStart):
		hang()
	case s.has(OnSDK):
		_ = s.SDK().Run(context.Background(), &mcp.StdioTransport{MaxLineLength: 128 << 20})
	default:
		s.serveStdio()
	}
	if s.has(SavesState) {
		time.Sleep(200 * time.Millisecond)
		s.note("saved")
	}
	if s.has(Stubborn) {
		hang()
	}
}

// hang outlasts any test, but not a machine on which one was killed.
func hang() { time.Sleep(10 * time.Minute) }

func (s Script) startHelper() {
	entry := Entry("helper", Script{Modes: []Mode{Stubborn, HangsAtStart}})
	cmd := exec.Command(entry.Command)
	cmd.Env = []string{scriptVariable + "=" + entry.Env[scriptVariable]}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	s.note(fmt.Sprint("helper ", cmd.Process.Pid))
}

func (s Script) serveStdio() {
	var mu sync.Mutex
	write := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		if !s.has(ByteAtATime) {
			_, _ = os.Stdout.WriteString(text)
			return
		}
		for i := range len(text) {
			_, _ = os.Stdout.WriteString(text[i : i+1])
		}
	}
	send := func(message string) { write(s.frame(message)) }
	server := newScripted(s, send)
	server.write = write

	lines := bufio.NewReader(os.Stdin)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		if s.has(LogsInput) {
			write("received: " + string(line))
		}
		m := server.receive(line)
		if (m.Method == "tools/call" || m.Method == "tasks/result" || m.Method == CustomMethod) && m.Params.Name != "deafen" && !s.has(SingleThreaded) {
			go server.handle(m, send)
		} else {
			server.handle(m, send)
		}
	}
}

func (s Script) frame(message string) string {
	if s.has(StderrFlood) && strings.Contains(message, `"content"`) {
		_, _ = os.Stderr.Write(bytes.Repeat([]byte("x"), 16<<20))
		_, _ = os.Stderr.Write(bytes.Repeat([]byte(strings.Repeat("y", 63)+"\n"), 16<<20/64))
	}
	if s.has(Indented) {
		var out bytes.Buffer
		_ = json.Indent(&out, []byte(message), "", "  ")
		message = out.String()
	}
	if s.has(Noise) {
		return "Server v1.0 {ready}\r\n\x1b[32mINFO\x1b[0m listening\n42\n[INFO] up\n\n" +
			`{"level":"error","id":1000001,"error":"not a reply","method":"GET"}` + "\nloading... " + message + "\r\n"
	}
	return message + "\n"
}
