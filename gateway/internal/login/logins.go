package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
)

// MaxPerUser bounds the open logins of one user, on all replicas together.
const MaxPerUser = 8

// What a user can be told of. Any other error is the store's, or the context's.
var (
	ErrTooMany = errors.New("too many logins are open")
	// ErrEnded is a login that has failed, expired or lost its replica, or was never begun.
	ErrEnded = errors.New("the login has ended")
	// ErrNoCodeYet means that nobody has come back from the issuer's page.
	ErrNoCodeYet = errors.New("the login's page has not been completed")
	ErrWrongCode = errors.New("the code is wrong")
	// ErrLastWrongCode has ended the login.
	ErrLastWrongCode = errors.New("the code was wrong too often")
)

// Config is what [Logins] need. All of it is required.
type Config struct {
	Store     oauth.Store
	Namespace string
	// Go runs a login in a goroutine that its owner waits for, or reports false.
	Go  func(func()) bool
	Log *zap.Logger
}

// Logins is one replica's access to the logins of all. It is safe for concurrent use.
type Logins struct {
	life    context.Context
	replica string
	spawn   func(func()) bool
	log     *zap.Logger
	shards  [shardCount]shard
}

// New returns Logins that last until life ends. It does no I/O.
func New(life context.Context, cfg Config) *Logins {
	ls := &Logins{life: life, replica: rand.Text(), spawn: cfg.Go, log: cfg.Log}
	for i := range ls.shards {
		key := oauth.Key{Namespace: cfg.Namespace, Server: fmt.Sprintf("pending-logins-%d", i)}
		ls.shards[i] = shard{number: i, store: cfg.Store, key: key, log: cfg.Log}
	}
	return ls
}

func (ls *Logins) shardOf(user string) *shard {
	return &ls.shards[crc32.ChecksumIEEE([]byte(user))%shardCount]
}

// Request asks for a user's login at a server.
type Request struct {
	User, Server string
	// RedirectURL is where browsers reach [Logins.ServeHTTP].
	RedirectURL string
	// Authenticate runs the runtime's login with the handler, and returns when it has ended.
	Authenticate func(context.Context, commands.OAuthHandler) error
	// Fallback, which may be nil, is tried if Authenticate fails before it has a page for the user.
	Fallback func(context.Context, commands.OAuthHandler) error
}

// Begin returns the URL of the user's open login at the server, and begins one if
// there is none. The URL is "" if the login has succeeded already, as one does that
// needs no person. The login outlasts ctx.
func (ls *Logins) Begin(ctx context.Context, req Request) (url string, err error) {
	s := ls.shardOf(req.User)
	fresh := &entry{ID: rand.Text(), User: userDigest(req.User), Server: req.Server, Replica: ls.replica}
	var current *entry
	err = s.update(ctx, func(r *record) error {
		current = r.at(req.User, req.Server)
		if current.isOpen() {
			return nil
		}
		current, fresh.Expires = fresh, time.Now().Add(lease)
		return r.add(fresh)
	})
	if err != nil {
		return "", err
	}
	if current == fresh {
		a := newAttempt(s, fresh, req, ls.log)
		if !ls.spawn(func() { a.run(ls.life) }) {
			return "", context.Canceled
		}
	}
	if current.URL != "" {
		return current.URL, nil
	}
	current, err = s.await(ctx, current.ID, func(e *entry) bool { return e.URL != "" })
	if err != nil {
		return "", err
	}
	return current.URL, nil
}

// Confirm takes the code for the user's login at the server. It returns nil once
// the token is in the store.
func (ls *Logins) Confirm(ctx context.Context, user, server, code string) error {
	s := ls.shardOf(user)
	var id string
	err := s.update(ctx, func(r *record) error {
		e := r.at(user, server)
		switch {
		case !e.isOpen():
			return ErrEnded
		case e.Code == "":
			return ErrNoCodeYet
		case isSameCode(e.Code, code):
			id, e.Confirmed = e.ID, true
			return nil
		}
		e.WrongCodes++
		if e.WrongCodes < maxWrongCodes {
			return ErrWrongCode
		}
		r.remove(e)
		return ErrLastWrongCode
	})
	if err != nil {
		return err
	}
	_, err = s.await(ctx, id, func(e *entry) bool { return e.Done })
	return err
}

// Stage is how far a user's login at a server has come.
type Stage int

// The stages.
const (
	None Stage = iota
	Open
	// JustDone is a login that has succeeded within the last minute, on any replica.
	JustDone
)

// Stages returns the stage of each of the user's logins, by server.
func (ls *Logins) Stages(ctx context.Context, user string) (map[string]Stage, error) {
	r, err := ls.shardOf(user).load(ctx)
	if err != nil {
		return nil, err
	}
	stages, digest := map[string]Stage{}, userDigest(user)
	for _, e := range r.Logins {
		switch {
		case e.User != digest:
		case e.Done:
			stages[e.Server] = JustDone
		case e.isOpen():
			stages[e.Server] = Open
		}
	}
	return stages, nil
}

// Sweep clears away the logins that have expired, whichever replica began them.
func (ls *Logins) Sweep(ctx context.Context) error {
	var first error
	for i := range ls.shards {
		if err := ls.shards[i].sweep(ctx); first == nil {
			first = err
		}
	}
	return first
}
