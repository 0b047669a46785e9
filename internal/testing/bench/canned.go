//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
)

// sourceText returns n bytes like a source file: indented lines with quotes,
// backslashes and some text that is not ASCII. It does not repeat, so that the
// processor cannot learn it.
func sourceText(n int) string {
	words := strings.Fields(`if err != nil { return } func ctx context.Context := range for value name "key" "%s\n" ` +
		`fmt.Errorf("open: %w", err) // the a of result server request len(items) = 0 && x[i] (a, b) naïve → 日本語 path\to`)
	random := rand.New(rand.NewPCG(1, 2))
	var b strings.Builder
	for b.Len() < n {
		b.WriteString(strings.Repeat("\t", random.IntN(4)))
		for range random.IntN(12) {
			b.WriteString(words[random.IntN(len(words))] + " ")
		}
		b.WriteByte('\n')
	}
	text := strings.ToValidUTF8(b.String()[:n], "")
	return text + strings.Repeat(" ", n-len(text))
}

func quoted(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	check(encoder.Encode(text))
	return strings.TrimSpace(b.String())
}

// canned is a server that costs almost nothing: it looks for a request's id and
// method without parsing, and answers with bytes that it made at its start.
type canned struct {
	bytes, tools   int
	modern, stream bool
	// writes leaves the tools unmarked as read-only, so that a call claims its instance.
	writes bool
}

func (c canned) args(role string) []string {
	return []string{
		role, fmt.Sprint("-bytes=", c.bytes), fmt.Sprint("-tools=", c.tools),
		fmt.Sprint("-modern=", c.modern), fmt.Sprint("-stream=", c.stream), fmt.Sprint("-writes=", c.writes),
	}
}

func (c canned) entry(name string) config.Server {
	return config.Server{Name: name, Command: self, Args: c.args("canned")}
}

func parseCanned(args []string) (c canned) {
	flags := flag.NewFlagSet("canned", flag.ExitOnError)
	flags.IntVar(&c.bytes, "bytes", 0, "")
	flags.IntVar(&c.tools, "tools", 0, "")
	flags.BoolVar(&c.modern, "modern", false, "")
	flags.BoolVar(&c.stream, "stream", false, "")
	flags.BoolVar(&c.writes, "writes", false, "")
	check(flags.Parse(args))
	return c
}

const toolSchema = `{"type":"object","properties":{"path":{"type":"string","description":"The file to read."},"text":{"type":"string"}}}`

// replies returns what follows the id in the reply to each method.
func (c canned) replies() map[string]string {
	tool := func(name string) string {
		return `{"name":"` + name + `","description":"Reads a file and returns its text.","inputSchema":` + toolSchema +
			`,"annotations":{"readOnlyHint":` + strconv.FormatBool(!c.writes) + `}}`
	}
	tools := []string{tool("read")}
	for i := 1; i < c.tools; i++ {
		tools = append(tools, tool(fmt.Sprint("read_", i)))
	}
	text, open := quoted(sourceText(c.bytes)), `,"result":{`
	if c.modern {
		open += `"resultType":"complete",`
	}
	const greeting = `"capabilities":{"tools":{},"resources":{}},"serverInfo":{"name":"canned","version":"1"}}}`
	replies := map[string]string{
		"initialize":     open + `"protocolVersion":"2025-11-25",` + greeting,
		"ping":           `,"result":{}}`,
		"tools/list":     open + `"tools":[` + strings.Join(tools, ",") + `]}}`,
		"tools/call":     open + `"content":[{"type":"text","text":` + text + `}]}}`,
		"resources/read": open + `"contents":[{"uri":"file:///a","text":` + text + `}]}}`,
		"":               `,"error":{"code":-32601,"message":"no such method"}}`,
	}
	if c.modern {
		replies["server/discover"] = open + `"supportedVersions":["2026-07-28"],` + greeting
	}
	return replies
}

// answer writes the reply to a request, and reports false for a notification.
func answer(w io.Writer, replies map[string]string, request []byte) bool {
	_, id, ok := bytes.Cut(request, []byte(`"id":`))
	_, method, _ := bytes.Cut(request, []byte(`"method":"`))
	if !ok || method == nil {
		return false
	}
	reply, known := replies[string(method[:bytes.IndexByte(method, '"')])]
	if !known {
		reply = replies[""]
	}
	_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`)
	_, _ = w.Write(id[:bytes.IndexAny(id, ",}")])
	_, _ = io.WriteString(w, reply)
	return true
}

func serveCannedStdio(args []string) {
	replies := parseCanned(args).replies()
	in, out := bufio.NewReaderSize(os.Stdin, 16<<20), bufio.NewWriterSize(os.Stdout, 64<<10)
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return
		}
		if answer(out, replies, line) {
			_ = out.WriteByte('\n')
		}
		if in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func serveCannedHTTP(args []string) {
	c := parseCanned(args)
	replies := c.replies()
	serveUntilEOF(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := io.ReadAll(r.Body)
		switch {
		case err != nil || r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case !bytes.Contains(request, []byte(`"id":`)):
			w.WriteHeader(http.StatusAccepted)
		case c.stream:
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "event: message\ndata: ")
			answer(w, replies, request)
			_, _ = io.WriteString(w, "\n\n")
		default:
			w.Header().Set("Content-Type", "application/json")
			answer(w, replies, request)
		}
	}))
}

// serveUntilEOF prints its URL, and ends when its parent does.
func serveUntilEOF(h http.Handler) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println("http://" + listener.Addr().String())
	go http.Serve(listener, h) //nolint:errcheck // it ends with the process
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startHTTP runs this binary in a role that serves HTTP.
func startHTTP(args ...string) (url string, pid int, stop func()) {
	cmd := exec.Command(self, args...)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(cmd.Start())
	url = strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	return url, cmd.Process.Pid, func() {
		stdin.Close()
		_ = cmd.Wait()
	}
}

// freePort is for programs that cannot report the port that they were given.
func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	address, _ := listener.Addr().(*net.TCPAddr)
	return strconv.Itoa(address.Port)
}

func awaitPort(port string) {
	for range 3000 {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			conn.Close()
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	panic("nothing listens on port " + port)
}
