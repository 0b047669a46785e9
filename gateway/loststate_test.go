package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func (c *client) write(key string) string { return c.call("s__write", `{"key":"`+key+`"}`).text() }

// loseState has c write to its instance, kills that, and waits for the next.
func (r *rig) loseState(t *testing.T, c *client) {
	pid, err := strconv.Atoi(c.pid())
	must(t, err)
	process, err := os.FindProcess(pid)
	must(t, err)
	must(t, process.Kill())
	eventually(t, "the server has restarted", func() bool {
		status := r.rt.Instances()[0]
		return status.State == commands.Connected && status.PID != pid
	})
}

func TestAWriteAfterARestartIsRefusedOnce(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		s := script(t, true)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		c := r.dial(t, d.answering())
		r.loseState(t, c)
		refusal := c.call("s__write", `{"key":"refused"}`)
		equal(t, "the refusal", refusal.text(), commands.ErrStateLost.Error())
		contains(t, "the refusal", refusal.String(), `"isError":true`)
		equal(t, "the next write", c.write("run"), "run")
		equal(t, "the writes that ran", s.Noted("write "), []string{"run"})
		equal(t, "the record", r.audit.calls()[1], "local s s__write not_sent")

		equal(t, "a call that fails with its instance", c.call("s__crash", "").text(),
			"the request may or may not have run; "+commands.ErrStateLost.Error())
		equal(t, "the write after that", c.write("again"), "again")
	})
}

func TestAReadAfterARestartGetsOneMoreBlock(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serve(t, gateway.Config{}, scripted("s"))
		c := r.dial(t, d)
		plain := c.call("s__echo", `{"text":"hi"}`).String()
		r.loseState(t, c)
		noted := c.call("s__echo", `{"text":"hi"}`).String()
		block := `,{"type":"text","text":` + quote(commands.RestartNotice) + `}`
		equal(t, "the result", noted, strings.Replace(plain, "}]", "}"+block+"]", 1))
		equal(t, "the next read", c.call("s__echo", `{"text":"hi"}`).String(), plain)
	})
}

// heldTrail holds up the record of the first refused write, and so its reply.
type heldTrail struct {
	once             sync.Once
	reached, release chan struct{}
	fail             bool
}

func (h *heldTrail) Write(line []byte) (n int, err error) {
	if bytes.Contains(line, []byte("not_sent")) {
		h.once.Do(func() {
			close(h.reached)
			<-h.release
			if h.fail {
				err = errors.New("the disk is full")
			}
		})
	}
	return len(line), err
}

func TestARefusalThatDoesNotArriveIsGivenAgain(t *testing.T) {
	// withdraw returns once the gateway has seen what it did.
	test := func(t *testing.T, d dialing, auditFails bool, withdraw func(*pending, <-chan struct{})) {
		held := &heldTrail{reached: make(chan struct{}), release: make(chan struct{}), fail: auditFails}
		r := serve(t, gateway.Config{Audit: &gateway.Audit{Writer: held}}, scripted("s"))
		hungUp, served := make(chan struct{}), make(chan struct{})
		mux := gateway.NewMux(r.Server)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			context.AfterFunc(req.Context(), func() { close(hungUp) })
			mux.ServeHTTP(w, req)
			close(served)
		}))
		defer web.Close()
		c := r.dial(t, d)
		r.loseState(t, c)

		first := r.connect(t, d)
		first.url, first.session = web.URL+"/mcp", c.session
		p := first.start("tools/call", calling("s__write", ""))
		receive(t, held.reached)
		withdraw(&pending{c: c, id: p.id, hangUp: p.hangUp}, hungUp)
		close(held.release)
		receive(t, served)
		equal(t, "the next write", c.write("refused"), commands.ErrStateLost.Error())
		equal(t, "the one after", c.write("run"), "run")
	}
	for _, legacy := range []bool{false, true} {
		t.Run(era(legacy)+" client hangs up", func(t *testing.T) {
			test(t, dialing{legacy: legacy}, false, func(p *pending, hungUp <-chan struct{}) {
				p.hangUp()
				receive(t, hungUp)
			})
		})
	}
	t.Run("the client cancels", func(t *testing.T) {
		test(t, dialing{legacy: true}, false, func(p *pending, _ <-chan struct{}) { p.cancel() })
	})
	t.Run("the record cannot be written", func(t *testing.T) {
		test(t, dialing{}, true, func(*pending, <-chan struct{}) {})
	})
}

func TestASessionThatHasWrittenOutlastsItsInstance(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		d := dialing{legacy: true, token: aliceToken}
		writer, reader := r.dial(t, d), r.dial(t, d)
		writer.write("first")
		equal(t, "subscribing", writer.do("resources/subscribe", `"uri":"`+testserver.NoteURI+`"`).String(), "{}")
		reader.call("s__echo", "")
		time.Sleep(3 * 24 * time.Hour)
		equal(t, "instances", len(r.rt.Instances()), 0)
		equal(t, "the reader", reader.do("ping", "").status, http.StatusNotFound)
		equal(t, "the writer", writer.write("second"), commands.ErrStateLost.Error())
		time.Sleep(8 * 24 * time.Hour)
		equal(t, "the writer, a week later", writer.do("ping", "").status, http.StatusNotFound)
	})
}

func TestASessionThatHasWrittenMakesRoomLast(t *testing.T) {
	inBubble(t, gateway.Settings{MaxSessions: 2}, func(t *testing.T, r *rig) {
		d := dialing{legacy: true, token: aliceToken}
		writer := r.dial(t, d)
		writer.write("first")
		time.Sleep(time.Second)
		reader := r.dial(t, d)
		r.dial(t, d).write("first")
		equal(t, "the reader", reader.do("ping", "").status, http.StatusNotFound)
		equal(t, "the writer", writer.write("second"), "second")

		d.token = bobToken
		contains(t, "another caller", r.dial(t, d).greeting.String(), "too many sessions")
		time.Sleep(2 * time.Hour)
		equal(t, "another caller, once those are overdue", r.dial(t, d).greeting.Error, nil)
	})
}

func TestAnUnknownMethodIsAWrite(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)))
	custom := func(c *client, tool string) wire { return c.do(testserver.CustomMethod, calling(tool, `{"key":"k"}`)) }
	first, second := r.dial(t, dialing{legacy: true}), r.dial(t, dialing{legacy: true})
	own := custom(first, "pid").text()
	equal(t, "the sessions share a process", custom(second, "pid").text() == own, false)

	owner := r.rt.Instances()[0].Owner
	_, err := r.rt.Session(owner.Session).Restart(t.Context(), "s")
	must(t, err)
	equal(t, "after a restart", custom(first, "write").String(), "error -32603: "+commands.ErrStateLost.Error())
	equal(t, "the next", custom(first, "write").text(), "k")
	contains(t, "one that fails with its instance", custom(first, "crash").String(), commands.ErrStateLost.Error())
}
