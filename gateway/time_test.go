package gateway_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// pipes is a listener whose connections do not keep a synctest bubble's clock from running.
type pipes chan net.Conn

func (pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

// inBubble runs a test on a fake clock, with a legacy server and alice as its caller.
func inBubble(t *testing.T, settings gateway.Settings, test func(*testing.T, *rig), opts ...gateway.Option) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("s", startingIn(0)))
		test(t, serveOnPipes(t, limited(settings), rt, opts...))
	})
}

// serveOnPipes serves a runtime inside a bubble, over HTTP.
func serveOnPipes(t *testing.T, cfg gateway.Config, rt *supervisor.Runtime, opts ...gateway.Option) *rig {
	listener := make(pipes)
	r := &rig{rt: rt, url: "http://gateway", audit: &trail{}, http: &http.Client{Transport: &http.Transport{DialContext: listener.dial}}}
	cfg.Audit = &gateway.Audit{Writer: r.audit}
	var err error
	r.Server, err = gateway.NewServer(context.Background(), rt, cfg, opts...)
	must(t, err)
	web := &http.Server{Handler: gateway.NewMux(r.Server)}
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() {
		r.Close()
		web.Close()
		time.Sleep(time.Second) // net/http lingers on a connection with an unread body
	})
	return r
}

func TestOnlyIdleSessionsExpire(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		d := dialing{legacy: true, token: aliceToken}
		listening, busy, idle := r.dial(t, d), r.dial(t, d), r.dial(t, d)
		listening.listen()
		time.Sleep(59 * time.Minute)
		busy.do("ping", "")
		time.Sleep(2 * time.Minute)
		equal(t, "the idle session", idle.do("ping", "").status, http.StatusNotFound)
		equal(t, "the one in use", busy.do("ping", "").String(), "{}")
		equal(t, "the one with a stream", listening.do("ping", "").String(), "{}")
	})
}

func TestALongCallShowsSignsOfLife(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		c := r.connect(t, dialing{token: aliceToken})
		resp, err := r.http.Do(c.request(t.Context(), http.MethodPost, c.body("1", "tools/call", calling("s__sleep", `{"ms":70000}`))))
		must(t, err)
		equal(t, "the type", resp.Header.Get("Content-Type"), "text/event-stream")
		body := bodyOf(t, resp)
		equal(t, "three comments come first", strings.HasPrefix(body, strings.Repeat(":\n\n", 3)+"event: message\ndata: {"), true)
		contains(t, "the body", body, "slept")
	})
}

func TestAParkedCallExpires(t *testing.T) {
	inBubble(t, gateway.Settings{MaxQuestions: 1}, func(t *testing.T, r *rig) {
		c := r.dial(t, dialing{token: aliceToken}.answering())
		q := c.ask("s__ask", "")
		time.Sleep(11 * time.Minute)
		contains(t, "a late answer", q.answer(accepted).String(), "used or expired")
		q = c.ask("s__ask", "")
		time.Sleep(9 * time.Minute)
		contains(t, "one in time", q.answer(accepted).text(), "Ada")
	})
}

func TestTheRateRecovers(t *testing.T) {
	inBubble(t, gateway.Settings{RatePerMinute: 2}, func(t *testing.T, r *rig) {
		c := r.dial(t, dialing{token: aliceToken})
		var passed []bool
		for _, pause := range []time.Duration{0, 0, 0, 20 * time.Second, 11 * time.Second, 0} {
			time.Sleep(pause)
			passed = append(passed, c.call("s__echo", "").Error == nil)
		}
		equal(t, "calls that passed", passed, []bool{true, true, false, false, true, false})
	})
}

func TestALegacyCallOutlivesItsConnectionAndKeepsItsID(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		c := r.dial(t, dialing{legacy: true, token: aliceToken})
		p := c.start("tools/call", calling("s__sleep", `{"ms":5000}`))
		synctest.Wait()
		p.hangUp()
		c.lastID.Add(-1)
		contains(t, "a request with its id", c.call("s__echo", "").String(), "id is in use")
		time.Sleep(6 * time.Second)
		equal(t, "the audit", r.audit.calls(), []string{"token:alice s s__sleep ok"})
	})
}

func TestStdioWaitsForASlowReaderButNotForEver(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		cfg := guarded(everything)
		cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Local: true, Profile: "alice"})
		must(t, r.Reconfigure(cfg))
		for delay, want := range map[time.Duration]bool{9 * time.Second: true, 12 * time.Second: false} {
			stdout, out := io.Pipe()
			go func() {
				_ = r.ServeStdio(t.Context(), strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`), out)
				out.Close()
			}()
			time.Sleep(delay)
			got, _ := io.ReadAll(stdout)
			equal(t, "the reply is there after "+delay.String(), len(got) > 0, want)
		}
	})
}

func inBubbleWithIssuer(t *testing.T, test func(*testing.T, *rig, *issuer)) {
	i := &issuer{url: "http://localhost"}
	i.rotate()
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		must(t, r.Reconfigure(i.config()))
		test(t, r, i)
	}, gateway.WithHTTPClient(&http.Client{Transport: i}))
}

func TestARememberedTokenExpiresAndEndsItsStreams(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		inBubbleWithIssuer(t, func(t *testing.T, r *rig, i *issuer) {
			c := r.dial(t, dialing{legacy: legacy, token: i.mint(jwt.MapClaims{"exp": time.Now().Add(time.Minute).Unix()})})
			stream := c.listen()
			time.Sleep(59 * time.Second)
			equal(t, "the stream has ended", len(stream) > 0, false)
			time.Sleep(2 * time.Second)
			equal(t, "the stream has ended", len(stream) > 0, true)
			equal(t, "the status", c.do("tools/list", "").status, http.StatusUnauthorized)
			c.token = i.mint(nil)
			equal(t, "the same session with a new token", c.do("tools/list", "").status, http.StatusOK)
		})
	}
}

func TestAWithdrawnKeyIsDroppedButNotForAnOutage(t *testing.T) {
	inBubbleWithIssuer(t, func(t *testing.T, r *rig, i *issuer) {
		tokens := []string{i.mint(nil), i.mint(nil), i.mint(nil)}
		var statuses []int
		for n, token := range tokens {
			i.down.Store(n == 1)
			status, _, _ := r.try(t, token)
			statuses = append(statuses, status)
			i.rotate()
			time.Sleep(16 * time.Minute)
		}
		equal(t, "at first, in an outage, and after it", statuses, []int{http.StatusOK, http.StatusOK, http.StatusUnauthorized})
	})
}

func TestTokensOfUnknownKeysDoNotFloodTheIssuer(t *testing.T) {
	inBubbleWithIssuer(t, func(t *testing.T, r *rig, i *issuer) {
		start := time.Now()
		for range 50 {
			r.try(t, i.sign(jwt.SigningMethodES256, newKey(), nil))
		}
		equal(t, "it got five requests, and one a second", i.requests.Load() <= 6+int64(time.Since(start).Seconds()), true)
	})
}
