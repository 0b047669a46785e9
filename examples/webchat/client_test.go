package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"time"
)

// patience is generous, since only a failing test waits it out.
const patience = 20 * time.Second

// client does what the page does, with cookies of its own.
type client struct {
	chat
	http   *http.Client
	stream io.Closer
	events *bufio.Scanner
	seen   string // the stream so far, as lines of "NAME DATA"
}

func (c chat) newClient() *client {
	jar, _ := cookiejar.New(nil)
	return &client{chat: c, http: &http.Client{Jar: jar, Timeout: patience}}
}

// open returns a new user with a page open, once the servers have listed their tools.
func (c chat) open() *client {
	c.t.Helper()
	cl := c.newClient()
	cl.reload()
	cl.await(`^tools .*html__form.*shop__add`)
	cl.await(`"name":"hosted","state":"needs-auth"`)
	return cl
}

func (c *client) reload() {
	c.t.Helper()
	if c.stream != nil {
		c.stream.Close()
	}
	c.do("/join", `{}`)
	resp, err := c.http.Get(c.site.String() + "/events")
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { resp.Body.Close() })
	c.stream, c.events, c.seen = resp.Body, bufio.NewScanner(resp.Body), ""
	c.events.Buffer(nil, 8<<20)
}

// await reads the stream until it has had a match, and returns the match's last group.
func (c *client) await(pattern string) string {
	c.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	for !re.MatchString(c.seen) {
		if !c.events.Scan() {
			c.t.Fatalf("no match for %s (%v) in:\n%s", pattern, c.events.Err(), c.seen)
		}
		if name, ok := strings.CutPrefix(c.events.Text(), "event: "); ok {
			c.seen += name + " "
		} else if data, ok := strings.CutPrefix(c.events.Text(), "data: "); ok {
			c.seen += data + "\n"
		}
	}
	match := re.FindStringSubmatch(c.seen)
	return match[len(match)-1]
}

// awaitEnd waits for an entry, and for the end of the job that made it. It then forgets the stream so far.
func (c *client) awaitEnd(text string) {
	c.t.Helper()
	c.await(`(?s)"text":"` + regexp.QuoteMeta(text) + `.*"activity":""`)
	c.seen = ""
}

// question returns the open question whose message starts with these words.
func (c *client) question(message string) (f form) {
	c.t.Helper()
	data := c.await(`^questions \[(.*"message":"` + message + `.*)\]$`)
	if err := json.Unmarshal([]byte(data), &f); err != nil {
		c.t.Fatal(err)
	}
	return f
}

// send returns the status and body of a request. Headers come as names and values.
func (c *client) send(method, url, body string, headers ...string) (int, string) {
	c.t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := c.http.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(reply)
}

func (c *client) post(path, body string, headers ...string) (int, string) {
	c.t.Helper()
	return c.send(http.MethodPost, c.site.String()+path, body, headers...)
}

// do is a post that must succeed.
func (c *client) do(path, body string) {
	c.t.Helper()
	if status, reply := c.post(path, body); status != http.StatusOK {
		c.t.Fatalf("%s gave %d %s", path, status, reply)
	}
}

// accepting returns the body that accepts a question.
func accepting(question form, values string) string {
	return `{"id":"` + question.ID + `","action":"accept","values":` + values + `}`
}

// add puts an item in the user's cart, which must then be as wanted.
func (c *client) add(item, wantCart string) {
	c.t.Helper()
	c.do("/call", `{"tool":"shop__add"}`)
	c.do("/answer", accepting(c.question("Arguments for shop__add"), `{"item":["`+item+`"]}`))
	c.awaitEnd("cart: " + wantCart + `"`)
}

// startLogin returns the link of a login to the hosted server.
func (c *client) startLogin() string {
	c.t.Helper()
	c.do("/login", `{"server":"hosted"}`)
	return c.question("Log in to hosted").URL
}
