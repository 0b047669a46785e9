package gateway_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// members returns some members of each whole record, joined by spaces.
func (tr *trail) members(keys string) (records []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for line := range bytes.Lines(tr.data.Bytes()) {
		var record map[string]any
		if json.Unmarshal(line, &record) != nil {
			continue
		}
		var values []string
		for _, key := range words(keys) {
			value, _ := record[key].(string)
			values = append(values, value)
		}
		records = append(records, strings.Join(values, " "))
	}
	return records
}

func TestReadsAreAudited(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serveRuntime(t, gateway.Config{}, inMemory(t, "a", "b"))
		c := r.dial(t, d.answering())
		for _, uri := range words("test://note mcpvisor://b/test://note test://missing db://me:secret@host/x") {
			c.do("resources/read", `"uri":"`+uri+`"`)
		}
		equal(t, "the audit", r.audit.members("event caller server uri outcome"), []string{
			"read local a test://note ok", "read local b mcpvisor://b/test://note ok",
			"read local b test://missing not_found", "read local  db://me:***@host/x not_found",
		})
	})
}

func TestARefusedReadIsAudited(t *testing.T) {
	r := serveRuntime(t, gateway.Config{Settings: gateway.Settings{RatePerMinute: 1}}, inMemory(t, "s"))
	c := r.dial(t, dialing{})
	for range 2 {
		c.do("resources/read", `"uri":"`+testserver.NoteURI+`"`)
	}
	equal(t, "the audit", r.audit.members("event outcome"), []string{"read ok", "read limited"})
}

func TestNoResourceIsGivenOutUnrecorded(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	c := r.dial(t, dialing{})
	r.audit.setBroken(true)
	for range 2 {
		equal(t, "the read", c.do("resources/read", `"uri":"`+testserver.NoteURI+`"`).String(), "error -32603: internal error")
	}
}

func TestTheAuditNamesTheClient(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	r.dial(t, dialing{legacy: true}).call("s__echo", "")
	modern := r.dial(t, dialing{})
	modern.call("s__echo", "")
	for _, name := range []string{"a\"}\n{", strings.Repeat("x", 500)} {
		modern.call("s__echo", "", `"io.modelcontextprotocol/clientInfo":{"name":`+quote(name)+`,"version":"2"}`)
	}
	equal(t, "the audit", r.audit.members("client client_version"), []string{"test 1", " ", "a\"}\n{ 2", strings.Repeat("x", 128) + "… 2"})
}

// The fixture is from a release whose records had no client. A gateway goes on with that file, in lines that only gain members.
func TestRecordsAreASupersetOfThoseOfTheFirstRelease(t *testing.T) {
	old, err := os.ReadFile("testdata/audit-v1.jsonl")
	must(t, err)
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	must(t, os.WriteFile(path, old, 0o600))
	cfg := gateway.Config{Audit: &gateway.Audit{File: path, Arguments: true}, Authorization: &gateway.Authorization{
		Profiles: map[string]gateway.Profile{"p": {Servers: words("s"), Tools: words("s__echo s__fail")}},
		Callers:  []gateway.Rule{{Local: true, Profile: "p"}},
	}}
	c := serveRuntime(t, cfg, inMemory(t, "s")).dial(t, dialing{legacy: true})
	for _, tool := range words("s__echo s__fail s__write nothing") {
		c.call(tool, `{"text":"hi"}`)
	}

	all, err := os.ReadFile(path)
	must(t, err)
	added, oldAreKept := strings.CutPrefix(string(all), string(old))
	equal(t, "the old records are kept", oldAreKept, true)
	times := regexp.MustCompile(`("time":")[-\d]+T[:.\d]+Z|("duration_us":)\d+`)
	added = strings.ReplaceAll(added, `,"client":"test","client_version":"1"`, "")
	equal(t, "the new records, less what they have gained", times.ReplaceAllString(added, "$1$2"), times.ReplaceAllString(string(old), "$1$2"))
}
