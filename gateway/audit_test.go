package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestAuditRecords(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, false)))
	c := r.dial(t, dialing{})
	c.call("s__echo", `{"text":"a secret"}`)
	c.call("s__fail", "")
	c.call("s__refuse", `{"code":-32000}`)
	contains(t, "the refusal of bad arguments", c.call("s__echo", `{"text":"a","text":"b"}`).text(), "invalid arguments")
	r.dial(t, dialing{legacy: true}).call(`forged\"}\n{`, "")
	equal(t, "the audit", r.audit.calls(), []string{
		"local s s__echo ok", "local s s__fail tool_error", "local s s__refuse server_error",
		"local s s__echo invalid", "local  forged\"}\n{ unknown_tool",
	})
	first, _, _ := strings.Cut(r.audit.data.String(), "\n")
	form := `^\{"v":1,"time":"[-\d]+T[:.\d]+Z","event":"call","caller":"local","profile":"","server":"s","tool":"s__echo","outcome":"ok","duration_us":[1-9]\d*\}$`
	equal(t, "the form of "+first, regexp.MustCompile(form).MatchString(first), true)
}

func TestTheAuditFileIsPrivateAndFollowsARotation(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be renamed, and modes are not kept")
	}
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	cfg := gateway.Config{Audit: &gateway.Audit{File: path, Arguments: true}}
	cfg.SessionIdle = gateway.Duration(time.Millisecond) // for frequent sweeps
	c := serveRuntime(t, cfg, inMemory(t, "s")).dial(t, dialing{})
	c.call("s__echo", "{\"n\":\r\n9007199254740993}")
	must(t, os.Rename(path, path+".1"))
	var info os.FileInfo
	eventually(t, "a new file", func() bool {
		c.call("s__sleep", "")
		info, _ = os.Stat(path)
		return info != nil && info.Size() > 0
	})
	equal(t, "the mode", info.Mode(), 0o600)

	old, err := os.ReadFile(path + ".1")
	must(t, err)
	first, _, _ := strings.Cut(string(old), "\n")
	contains(t, "the first line", first, `"arguments":{"n":  9007199254740993}`)
	equal(t, "it is JSON", json.Valid([]byte(first)), true)
}

func TestABrokenAuditLogStopsTools(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		s := script(t, false)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		c := r.dial(t, d.answering())
		r.audit.setBroken(true)
		for _, key := range []string{"unrecorded", "stopped"} {
			equal(t, "the call", c.call("s__write", `{"key":"`+key+`"}`).String(), "error -32603: internal error")
		}
		equal(t, "the cause is logged", r.logged("/dev/secret"), true)
		status, _ := r.get(t, "/readyz")
		equal(t, "readiness", status, http.StatusServiceUnavailable)

		r.audit.setBroken(false)
		equal(t, "a call after the repair", c.call("s__write", `{"key":"later"}`).text(), "later")
		equal(t, "runs", s.Noted("write "), []string{"unrecorded", "later"})
		equal(t, "the audit", r.audit.calls(), []string{"local s s__write ok"})
		contains(t, "the log", r.audit.data.String(), "\"event\":\"resumed\"}\n")
	})
}

func TestABrokenAuditLogStopsCallsThatWereWaiting(t *testing.T) {
	s := script(t, true)
	entry := testserver.Entry("s", s)
	entry.Limits.Concurrent = 1
	r := serve(t, gateway.Config{}, entry)
	c := r.dial(t, dialing{legacy: true}.answering())
	q := c.ask("s__ask", "")
	queued := c.start("tools/call", calling("s__write", ""))
	r.awaitMetric(t, "mcpvisor_gateway_requests 2")
	r.audit.setBroken(true)
	c.call("unknown", "")
	q.answer(accepted)
	equal(t, "the call", queued.wait().String(), "error -32603: internal error")
	equal(t, "runs", len(s.Noted("write")), 0)
}

func TestArgumentsInAStringCannotBreakOrForgeARecord(t *testing.T) {
	tr := &trail{}
	cfg := gateway.Config{Audit: &gateway.Audit{Writer: tr, Arguments: true}, Settings: gateway.Settings{MetaTools: true}}
	c := serveRuntime(t, cfg, inMemory(t, "s")).dial(t, dialing{})
	for _, arguments := range []string{"text=a\nb", `{},"caller":"token:bob","outcome":"ok"`, "{\"text\":\n\"hi\"}"} {
		c.call("call_tool", `{"name":"s__echo","arguments":`+quote(arguments)+`}`)
	}
	equal(t, "the audit", tr.calls(), []string{"local s s__echo invalid", "local s s__echo invalid", "local s s__echo ok"})
	contains(t, "the log", tr.data.String(), `"arguments":"text=a\nb"}`)
	contains(t, "the log", tr.data.String(), `"arguments":{"text": "hi"}}`)
}

func TestAReloadKeepsAnAuditFileThatCannotBeOpenedAnew(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be renamed")
	}
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	r := serveRuntime(t, gateway.Config{Audit: &gateway.Audit{File: path}}, inMemory(t, "s"))
	must(t, os.Rename(path, path+".1"))
	must(t, os.Mkdir(path, 0o700))
	must(t, r.Reconfigure(gateway.Config{Audit: &gateway.Audit{File: path, Arguments: true}}))
	equal(t, "another such path is refused", r.Reconfigure(gateway.Config{Audit: &gateway.Audit{File: t.TempDir()}}) != nil, true)
	r.dial(t, dialing{}).call("s__echo", "")
	old, err := os.ReadFile(path + ".1")
	must(t, err)
	contains(t, "the open file", string(old), `"arguments":{}`)
}

func TestAReloadCannotStopTheAudit(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	contains(t, "the error", fmt.Sprint(r.Server.Reconfigure(gateway.Config{})), `"audit" can be removed only by a restart`)
	r.dial(t, dialing{}).call("s__echo", "")
	equal(t, "the audit", r.audit.calls(), []string{"local s s__echo ok"})
}
