package gateway_test

import (
	"encoding/json"
	"net/http"
)

// names returns one member of each item of a list.
func (c *client) names(method, key, member string) (names []string) {
	c.t.Helper()
	var result map[string]json.RawMessage
	var items []map[string]any
	if reply := c.do(method, ""); json.Unmarshal(reply.Result, &result) != nil || json.Unmarshal(result[key], &items) != nil {
		c.t.Fatalf("%s: %v", method, reply)
	}
	for _, item := range items {
		names = append(names, item[member].(string))
	}
	return names
}

func (c *client) tools() []string { return c.names("tools/list", "tools", "name") }

// expect skips to the next message with this method.
func (c *client) expect(method string) wire {
	c.t.Helper()
	for {
		if m := receive(c.t, c.inbox); m.Method == method {
			return m
		}
	}
}

// unread returns the messages with this method that have come so far.
func (c *client) unread(method string) (found []wire) {
	for range len(c.inbox) {
		if m := <-c.inbox; m.Method == method {
			found = append(found, m)
		}
	}
	return found
}

// listen has all list changes, and updates of the resources, come to the inbox.
// The channel gets a value when the stream ends.
func (c *client) listen(uris ...string) <-chan wire {
	c.t.Helper()
	if !c.legacy {
		list, _ := json.Marshal(append([]string{}, uris...))
		p := c.start("subscriptions/listen",
			`"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true,"resourceSubscriptions":`+string(list)+`}`)
		c.expect("notifications/subscriptions/acknowledged")
		return p.replied
	}
	for _, uri := range uris {
		equal(c.t, "subscribing", c.do("resources/subscribe", `"uri":"`+uri+`"`).String(), "{}")
	}
	ended := make(chan wire, 1)
	if !c.stdio {
		resp, err := c.http.Do(c.request(c.ctx, http.MethodGet, ""))
		must(c.t, err)
		c.workers.Go(func() {
			defer resp.Body.Close()
			c.read(resp.Body, resp.StatusCode)
			ended <- wire{}
		})
	}
	return ended
}

// asked is a server's request, in either era.
type asked struct {
	Method string
	Params json.RawMessage
	// retry holds the members that a modern client answers with, but for the answer itself.
	retry  func(answer string) string
	answer func(answer string) wire
}

// ask makes a call that causes one request of the server's.
func (c *client) ask(tool, arguments string) (q asked) {
	c.t.Helper()
	p := c.start("tools/call", calling(tool, arguments))
	if c.legacy {
		m := receive(c.t, c.inbox)
		for m.ID == nil {
			m = receive(c.t, c.inbox)
		}
		return asked{Method: m.Method, Params: m.Params, answer: func(answer string) wire {
			c.reply(m, answer)
			return p.wait()
		}}
	}
	var round struct {
		ResultType, RequestState string
		InputRequests            map[string]asked
	}
	if reply := p.wait(); json.Unmarshal(reply.Result, &round) != nil || round.ResultType != "input_required" || len(round.InputRequests) != 1 {
		c.t.Fatalf("no question: %v", reply)
	}
	var key string
	for key, q = range round.InputRequests {
	}
	q.retry = func(answer string) string {
		return calling(tool, arguments) + `,"requestState":` + quote(round.RequestState) + `,"inputResponses":{"` + key + `":` + answer + `}`
	}
	q.answer = func(answer string) wire { return c.do("tools/call", q.retry(answer)) }
	return q
}
