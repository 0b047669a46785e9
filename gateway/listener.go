package gateway

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxSubscriptions bounds the resources of one listener.
	maxSubscriptions = 1024
	// maxNotices leaves room for one notice of each subscription and list. Further ones are dropped.
	maxNotices = 2 * maxSubscriptions
	// maxVisits bounds the URL questions whose end a listener waits for. The oldest makes room.
	maxVisits = 64
)

// notice is a notification that belongs to no request.
type notice struct {
	mcp.ParamsBase
	method        string
	URI           string      `json:"uri,omitempty"`
	ElicitationID string      `json:"elicitationId,omitempty"`
	RequestID     json.Number `json:"requestId,omitempty"`
}

// visit is a URL question. Its id is unique only within its server.
type visit struct{ server, id string }

type noticeKey struct{ method, uri, elicitation, request string }

var (
	toolsChanged     = notice{method: "notifications/tools/list_changed"}
	promptsChanged   = notice{method: "notifications/prompts/list_changed"}
	resourcesChanged = notice{method: "notifications/resources/list_changed"}
)

// listener is a legacy session or a subscriptions/listen request. Posting to it
// never waits for its client: notices queue, and equal ones count once.
type listener struct {
	caller atomic.Pointer[caller] // with the latest token
	wanted []string               // the list changes; fixed before the listener is added
	wake   chan struct{}

	mu         sync.Mutex
	subscribed map[string]string // the server, by URI; nil once the listener has ended
	visits     []visit
	pending    []notice
	queued     map[noticeKey]bool
}

func newListener(c *caller) *listener {
	l := &listener{wake: make(chan struct{}, 1), subscribed: map[string]string{}, queued: map[noticeKey]bool{}}
	l.caller.Store(c)
	return l
}

// post queues those of the list changes that the client wants.
func (l *listener) post(changes ...notice) {
	for _, n := range changes {
		if slices.Contains(l.wanted, n.method) {
			l.queue(n)
		}
	}
}

func (l *listener) queue(n notice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if key := (noticeKey{n.method, n.URI, n.ElicitationID, string(n.RequestID)}); !l.queued[key] && len(l.pending) < maxNotices {
		l.pending, l.queued[key] = append(l.pending, n), true
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// expect notes that the client was sent to a URL, and is to hear when the server is done with it.
func (l *listener) expect(v visit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.id != "" {
		l.visits = append(l.visits[max(0, len(l.visits)+1-maxVisits):], v)
	}
}

func (l *listener) expects(v visit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.visits, v)
}

// follows reports whether l has subscribed to uri, or to a resource that it is part of.
func (l *listener) follows(server, uri string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for whole, owner := range l.subscribed {
		rest, ok := strings.CutPrefix(uri, whole)
		if ok && owner == server && (rest == "" || strings.HasSuffix(whole, "/") || strings.ContainsAny(rest[:1], "/?#")) {
			return true
		}
	}
	return false
}

// forget drops the subscriptions that went with a removed server. Undoing them
// later would take away another listener's, at a new server of that name.
func (l *listener) forget(server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.subscribed, func(_, owner string) bool { return owner == server })
}

// deliver sends l's notices until ctx ends or sending fails, and then ends l.
func (s *Server) deliver(ctx context.Context, l *listener, send func(notice) error) {
	defer s.dismiss(l)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		l.mu.Lock()
		batch := l.pending
		l.pending = nil
		clear(l.queued)
		l.mu.Unlock()
		for _, n := range batch {
			if send(n) != nil {
				return
			}
		}
	}
}
