package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestEachUserHasTheirOwnInstanceAndQuestions(t *testing.T) {
	c := startChat(t, model{})
	first, second := c.open(), c.open()
	first.add("tea", "tea")
	second.add("jam", "jam")
	first.add("milk", "tea, milk")

	first.do("/call", `{"tool":"shop__order"}`)
	answer := accepting(first.question("Where to"), `{"street":["High"],"count":["1"]}`)
	second.reload()
	second.await(`^questions \[\]\ntranscript .*cart: jam`)
	if status, reply := second.post("/answer", answer); status != http.StatusUnprocessableEntity {
		t.Errorf("an answer to another user's question gave %d %s", status, reply)
	}
	first.do("/answer", answer)
}

func TestAQuestionSurvivesAReloadAndAWrongAnswer(t *testing.T) {
	u := startChat(t, model{}).open()
	u.do("/call", `{"tool":"shop__order"}`)
	u.question("Where to")
	u.reload()
	question := u.question("Where to")

	_, reply := u.post("/answer", accepting(question, `{"count":["two"],"size":["l"]}`))
	var refused refusal
	_ = json.Unmarshal([]byte(reply), &refused)
	if want := map[string]string{"street": "it is required", "count": `"two" is not a whole number`}; !maps.Equal(refused.Fields, want) {
		t.Errorf("the wrong answer gave %s", reply)
	}
	u.do("/answer", accepting(question, `{"street":["100"],"count":["2"],"extras":["bag","card"],"gift":["true"]}`))
	u.awaitEnd("accept map[count:2 extras:[bag card] gift:true size:s street:100]")
}

func TestAUserHasOneJobAndCanStopIt(t *testing.T) {
	u := startChat(t, model{}).open()
	for tool, message := range map[string]string{"shop__add": "Arguments", "shop__order": "Where to"} {
		u.do("/call", `{"tool":"`+tool+`"}`)
		u.question(message)
		if _, reply := u.post("/call", `{"tool":"shop__add"}`); !strings.Contains(reply, "still running") {
			t.Errorf("a second job gave %q", reply)
		}
		u.do("/stop", `{}`)
		u.await(`(?s)"message":"` + message + `.*^questions \[\]`)
		u.await(`(?s)"text":"Call ` + tool + `.*"activity":""`)
	}
}

func TestAForwardedLoginLinkLogsNobodyIn(t *testing.T) {
	c := startChat(t, model{})
	owner, other := c.open(), c.open()
	link := owner.startLogin()
	other.startLogin() // a login of their own does not vouch for the forwarded one
	for want, visitor := range map[int]*client{http.StatusForbidden: other, http.StatusUnauthorized: c.newClient()} {
		if status, reply := visitor.send(http.MethodGet, link, ""); status != want {
			t.Errorf("the forwarded link gave %d %s, want %d", status, reply, want)
		}
	}
	if n := c.issuer.Count("authorization_code"); n != 0 {
		t.Errorf("%d codes were traded for tokens", n)
	}

	owner.send(http.MethodGet, link, "")
	owner.await(`^tools .*hosted__hello`)
	owner.awaitEnd("Logged in to hosted.")
	if status, _ := other.post("/call", `{"tool":"hosted__hello"}`); status != http.StatusUnprocessableEntity {
		t.Errorf("the other user's call gave %d", status)
	}
}

func TestAUserWhoHasLeftIsEndedAndLoggedOut(t *testing.T) {
	c := startChat(t, model{})
	leaving, staying := c.open(), c.open()
	staying.add("jam", "jam")
	leaving.add("tea", "tea")
	leaving.send(http.MethodGet, leaving.startLogin(), "")
	leaving.awaitEnd("Logged in to hosted.")
	leaving.do("/call", `{"tool":"shop__order"}`)
	leaving.question("Where to")
	u, leave := c.users.visit(leaving.http.Jar.Cookies(c.site)[0].Value)
	leave()

	go c.users.sweep(t.Context(), 10*time.Millisecond)
	leaving.stream.Close()
	for deadline := time.Now().Add(patience); len(u.view.Instances()) > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the user still has %v", u.view.Instances())
		}
	}
	if c.issuer.Count("/revoke") == 0 {
		t.Error("the user's token was not revoked")
	}
	if status, _ := leaving.post("/stop", `{}`); status != http.StatusUnauthorized {
		t.Errorf("the ended user's cookie gave %d", status)
	}
	staying.add("milk", "jam, milk")
}

func TestBadRequestsAreRefused(t *testing.T) {
	c := startChat(t, model{})
	u := c.open()
	for name, test := range map[string]struct {
		path, body string
		headers    []string
		want       int
	}{
		"another site":    {"/stop", `{}`, []string{"Sec-Fetch-Site", "cross-site"}, http.StatusForbidden},
		"another port":    {"/join", `{}`, []string{"Origin", "http://127.0.0.1:1"}, http.StatusForbidden},
		"a rebound name":  {"/join", `{}`, []string{"Host", "rebound.example:" + c.site.Port()}, http.StatusMisdirectedRequest},
		"a large body":    {"/stop", `{"a":"` + strings.Repeat("x", maxBody) + `"}`, nil, http.StatusBadRequest},
		"no JSON":         {"/call", `tool=shop__add`, nil, http.StatusBadRequest},
		"an unknown tool": {"/call", `{"tool":"none"}`, nil, http.StatusUnprocessableEntity},
		"no model":        {"/say", `{"text":"hi"}`, nil, http.StatusUnprocessableEntity},
	} {
		if status, reply := u.post(test.path, test.body, test.headers...); status != test.want {
			t.Errorf("%s gave %d %s, want %d", name, status, reply, test.want)
		}
	}
}

func TestTheServerPicksTheCookieUntilTheChatIsFull(t *testing.T) {
	c := startChat(t, model{})
	join := func() *http.Response {
		req := httptest.NewRequest(http.MethodPost, c.site.String()+"/join", nil)
		req.AddCookie(&http.Cookie{Name: cookieName, Value: "chosen"})
		recorder := httptest.NewRecorder()
		c.handler().ServeHTTP(recorder, req)
		return recorder.Result()
	}
	for range maxUsers {
		cookies := join().Cookies()
		if len(cookies) != 1 || len(cookies[0].Value) < 26 || !cookies[0].HttpOnly || cookies[0].SameSite != http.SameSiteLaxMode {
			t.Fatalf("got the cookies %v", cookies)
		}
	}
	if resp := join(); resp.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("one user too many got %s", resp.Status)
	}
}
