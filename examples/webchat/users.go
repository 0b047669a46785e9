package main

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/registry/llm"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// maxUsers is below the 256 instances that an entry may have by default.
const maxUsers = 250

// users knows who is in the chat, and ends those who have left.
type users struct {
	rt     *supervisor.Runtime
	model  model
	keeper *llm.Keeper // one for all, so that their long results share one budget

	mu      sync.Mutex
	byToken map[string]*presence
}

type presence struct {
	user     *user
	requests int // in progress; an open page always has one, its event stream
	lastSeen time.Time
}

func newUsers(rt *supervisor.Runtime, m model) *users {
	keeper := &llm.Keeper{Limits: llm.Limits{Text: maxResultText}, MaxSessionBytes: maxKept}
	return &users{rt: rt, model: m, keeper: keeper, byToken: map[string]*presence{}}
}

// add starts a user, and returns the secret for their cookie.
func (us *users) add() (token string, err error) {
	us.mu.Lock()
	defer us.mu.Unlock()
	if len(us.byToken) >= maxUsers {
		return "", errors.New("the chat is full: try again later")
	}
	// The id is not the token, since an id reaches logs and, as ${user.id}, servers.
	id, token := rand.Text(), rand.Text()
	u, err := newUser(us.rt.User(id), us.model, us.keeper)
	if err != nil {
		return "", err
	}
	us.byToken[token] = &presence{user: u, lastSeen: time.Now()}
	return token, nil
}

// visit returns a token's user, or nil. They count as present until leave is called.
func (us *users) visit(token string) (_ *user, leave func()) {
	us.mu.Lock()
	defer us.mu.Unlock()
	p := us.byToken[token]
	if p == nil {
		return nil, nil
	}
	p.requests++
	return p.user, func() {
		us.mu.Lock()
		defer us.mu.Unlock()
		p.requests--
		p.lastSeen = time.Now()
	}
}

// sweep ends the users who have been away for longer than absence, until ctx ends.
func (us *users) sweep(ctx context.Context, absence time.Duration) {
	ticks := time.Tick(absence / 10)
	for {
		select {
		case <-ticks:
			us.end(func(p *presence) bool { return p.requests == 0 && time.Since(p.lastSeen) > absence })
		case <-ctx.Done():
			return
		}
	}
}

func (us *users) endAll() {
	us.end(func(*presence) bool { return true })
}

// end returns when the chosen users' instances are gone.
func (us *users) end(chosen func(*presence) bool) {
	var ending sync.WaitGroup
	us.mu.Lock()
	for token, p := range us.byToken {
		if chosen(p) {
			delete(us.byToken, token)
			ending.Go(p.user.end)
		}
	}
	us.mu.Unlock()
	ending.Wait()
}
