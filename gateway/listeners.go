package gateway

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	// maxSubscriptions bounds the resources of one listener.
	maxSubscriptions = 1024
	// subscriptionBytes is about what a subscription holds beside its URI, here and in the runtime.
	subscriptionBytes = 256
	// maxVisits bounds the URL questions whose end a listener waits for. The oldest makes room.
	maxVisits = 64
	// unsubscribeWait bounds the undoing of a listener's subscriptions.
	unsubscribeWait = 2 * time.Second
)

var allLists = []string{wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged}

// listeners holds all listeners, and the runtime's subscriptions on their behalf.
type listeners struct {
	views     *views
	configs   *configs
	workers   *serve.Workers
	log       *zap.Logger
	closed    atomic.Bool
	byNotices table.Table[*serve.Notices, *listener]
}

// add returns a new listener for r's client, which must be removed.
func (ls *listeners) add(r *request, caller func() *access.Caller, notices *serve.Notices, lists []string) *listener {
	l := &listener{view: r.view.View, account: r.Account, caller: caller, notices: notices, lists: lists, subscribed: subscribedURIs{}}
	l.server = r.Server
	l.watcher = &watcher{listener: l, views: ls.views, configs: ls.configs, workers: ls.workers}
	l.watcher.wake()
	ls.byNotices.Set(notices, l)
	if ls.closed.Load() {
		ls.remove(l)
	}
	return l
}

// close removes all listeners, and each that is added later.
func (ls *listeners) close() {
	ls.closed.Store(true)
	for _, l := range ls.all() {
		ls.remove(l)
	}
}

func (ls *listeners) all() []*listener { return ls.byNotices.Values() }

// of returns a legacy session's listener, or nil if the session has ended.
func (ls *listeners) of(session *serve.Session) *listener { return ls.byNotices.Get(session.Notices) }

// remove ends l and its subscriptions. It can be repeated.
func (ls *listeners) remove(l *listener) {
	ls.byNotices.Take(l.notices)
	l.watcher.end()
	ls.undo(l, l.end())
}

// subscribe holds one of the runtime's subscriptions for l, however often l asks.
func (ls *listeners) subscribe(ctx context.Context, l *listener, uri string, at resourceAt) error {
	l.watcher.wake()
	if err := l.view.Subscribe(ctx, at.server, at.uri); err != nil {
		return err
	}
	added, err := l.addSubscription(uri, at)
	if !added {
		ls.undo(l, subscribedURIs{uri: at})
	}
	return err
}

func (ls *listeners) unsubscribe(l *listener, uri string) {
	ls.undo(l, l.dropSubscriptions(func(subscribed, _ string) bool { return subscribed == uri }))
}

func (ls *listeners) undo(l *listener, subscribed subscribedURIs) {
	ctx, cancel := context.WithTimeout(context.Background(), unsubscribeWait)
	defer cancel()
	for _, at := range subscribed {
		if err := l.view.Unsubscribe(ctx, at.server, at.uri); err != nil {
			ls.log.Debug("a subscription could not be undone", zap.String("server", at.server), zap.Error(err))
		}
	}
}

// subscribedURIs holds resources by the URI that the client knows.
type subscribedURIs map[string]resourceAt

// listener is what one client wants to be told of. The client is a legacy session or a subscriptions/listen request.
type listener struct {
	view    *supervisor.View
	watcher *watcher
	account *access.Account
	caller  func() *access.Caller // with the latest token
	notices *serve.Notices
	lists   []string // the list changes that it wants
	server  string   // the one that it is served, or "" for all

	mu         sync.Mutex
	ended      bool
	subscribed subscribedURIs
	visits     []visit
}

// listsChanged sends those of the notices that the client wants.
func (l *listener) listsChanged(methods ...string) {
	for _, method := range methods {
		if slices.Contains(l.lists, method) {
			l.notices.Put(serve.Notice{Method: method})
		}
	}
}

// resourceUpdated sends the notice if l has subscribed to uri, or to a resource that it is part of.
func (l *listener) resourceUpdated(server, uri string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sent []string
	for known, whole := range l.subscribed {
		if whole.server != server || !wire.IsPartOf(uri, whole.uri) {
			continue
		}
		notice := serve.Notice{Method: wire.ResourceUpdated, URI: uri}
		if isAlias := known != whole.uri; isAlias {
			notice.URI = resourceAt{server, uri}.alias()
		}
		if !slices.Contains(sent, notice.URI) {
			sent = append(sent, notice.URI)
			l.notices.Put(notice)
		}
	}
}

// allUpdated sends a notice for each of l's subscriptions at the server.
func (l *listener) allUpdated(server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uri, at := range l.subscribed {
		if at.server == server {
			l.notices.Put(serve.Notice{Method: wire.ResourceUpdated, URI: uri})
		}
	}
}

// addSubscription reports false without an error if l has it already, or has ended.
func (l *listener) addSubscription(uri string, at resourceAt) (added bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.subscribed[uri].server != "" {
		return false, nil
	}
	if len(l.subscribed) >= maxSubscriptions {
		return false, access.OverLimit("subscriptions", "you follow too many resources: the limit is %d", maxSubscriptions)
	}
	if err := l.account.TakeBytes(subscriptionBytes + len(uri)); err != nil {
		return false, err
	}
	l.subscribed[uri] = at
	return true, nil
}

func (l *listener) hasSubscriptions() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.subscribed) > 0
}

// dropSubscriptions removes those that match from l, and returns them.
func (l *listener) dropSubscriptions(match func(uri, server string) bool) subscribedURIs {
	l.mu.Lock()
	defer l.mu.Unlock()
	dropped := subscribedURIs{}
	for uri, at := range l.subscribed {
		if match(uri, at.server) {
			dropped[uri] = at
			delete(l.subscribed, uri)
			l.account.GiveBytes(subscriptionBytes + len(uri))
		}
	}
	return dropped
}

// end refuses further subscriptions, and returns those that l had.
func (l *listener) end() subscribedURIs {
	l.mu.Lock()
	l.ended = true
	l.mu.Unlock()
	return l.dropAllSubscriptions()
}

func (l *listener) dropAllSubscriptions() subscribedURIs {
	return l.dropSubscriptions(func(_, _ string) bool { return true })
}

// visit identifies a URL question. It is a digest, since a server chooses how long its ids are.
type visit [sha256.Size]byte

// visitOf needs the server, since an id is unique only within it.
func visitOf(server, id string) visit { return sha256.Sum256([]byte(server + "\x00" + id)) }

// expectVisit notes that the client was sent to a URL, and is to hear when the server is done with it.
func (l *listener) expectVisit(v visit) {
	l.watcher.wake()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.visits = append(l.visits, v)
	l.visits = l.visits[max(0, len(l.visits)-maxVisits):]
}

// visitEnded sends the notice if l expects it.
func (l *listener) visitEnded(server, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Contains(l.visits, visitOf(server, id)) {
		l.notices.Put(serve.Notice{Method: wire.ElicitationComplete, ElicitationID: id})
	}
}
